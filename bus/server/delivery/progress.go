package delivery

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/journal"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// commitEvery bounds what is sent twice after a replica is killed.
	commitEvery   = 200 * time.Millisecond
	commitTimeout = 2 * time.Second
	noteFormat    = 1
)

// standing is what a subscriber has acknowledged in one partition.
type standing struct {
	journal.Place
	sent, gaps int64
}

// note is the rest of a standing, stored beside its offset.
type note struct {
	Format int    `json:"v"`
	Log    string `json:"log"`
	Sent   int64  `json:"sent"`
	Gaps   int64  `json:"gaps"`
}

func (s standing) stored() group.Progress {
	text, _ := json.Marshal(note{noteFormat, s.Log, s.sent, s.gaps}) // strings and integers cannot fail
	return group.Progress{Next: s.Next, Note: string(text)}
}

func standingOf(p group.Progress, log string) standing {
	var n note
	if json.Unmarshal([]byte(p.Note), &n) != nil || n.Format != noteFormat {
		n = note{Log: log} // an operator has moved the offset with Kafka's own tools
	}
	return standing{journal.Place{Log: n.Log, Next: p.Next}, n.Sent, n.Gaps}
}

// standings reads a subscription's progress. Where it has none, it stands where it began.
func (d *Dispatcher) standings(ctx context.Context, s registry.Subscription, partitions []int) (map[int]standing, error) {
	for {
		committed, err := d.Ledger.Read(ctx, s.Group, d.Topic, partitions)
		if err == nil {
			standings := map[int]standing{}
			for _, partition := range partitions {
				standings[partition] = standing{Place: s.From.Place(partition)}
				if p, ok := committed[partition]; ok {
					standings[partition] = standingOf(p, s.From.Log)
				}
			}
			return standings, nil
		}
		if !pause.For(ctx, commitEvery) {
			return nil, fmt.Errorf("%w (%w)", err, ctx.Err())
		}
	}
}

// progress passes standings from the courier to the goroutine that commits them.
type progress struct {
	mu        sync.Mutex
	standings map[int]standing
}

func (p *progress) snapshot() map[int]standing {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.standings)
}

// pass notes that steps need no more sending.
func (p *progress) pass(steps []step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range steps {
		standing := p.standings[s.partition]
		standing.Place = s.to
		if s.event != nil {
			standing.sent++
		}
		if s.gap {
			standing.gaps++
		}
		p.standings[s.partition] = standing
	}
}

// keepCommitting commits until stop closes, and once more then. Its first commit
// is of every partition, to renew offsets that Kafka would otherwise let expire.
func (c *courier) keepCommitting(stop <-chan struct{}) {
	var committed map[int]standing
	for stopped := false; !stopped; {
		select {
		case <-time.After(commitEvery):
		case <-stop:
			stopped = true
		}
		standings := c.progress.snapshot()
		if maps.Equal(standings, committed) {
			continue
		}
		stored := map[int]group.Progress{}
		for partition, s := range standings {
			stored[partition] = s.stored()
		}
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		if err := c.Ledger.Commit(ctx, c.share, stored); err != nil {
			c.logger.Debug("progress was not stored; some events may be sent again", "error", err)
		} else {
			committed = standings
		}
		cancel()
	}
}
