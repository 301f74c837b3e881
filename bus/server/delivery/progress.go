package delivery

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// commitEvery bounds what is sent twice after a replica is killed.
	commitEvery   = 200 * time.Millisecond
	commitTimeout = 2 * time.Second
	noteFormat    = 1
)

var retries = pause.Backoff{First: 50 * time.Millisecond, Longest: commitEvery}

// checkpoint is what a subscriber has acknowledged in one partition.
type checkpoint struct {
	tail.Place
	sent, gaps int64
}

// note is the rest of a checkpoint, stored beside its offset.
type note struct {
	Format int    `json:"v"`
	Log    string `json:"log"`
	Sent   int64  `json:"sent"`
	Gaps   int64  `json:"gaps"`
	Epoch  *int32 `json:"epoch,omitempty"`
}

func (s checkpoint) stored() group.Progress {
	n := note{Format: noteFormat, Log: s.Log, Sent: s.sent, Gaps: s.gaps}
	if s.HasEpoch {
		n.Epoch = &s.Epoch
	}
	text, _ := json.Marshal(n) // strings and integers cannot fail
	return group.Progress{Next: s.Next, Note: string(text)}
}

// isNewer reports whether a later version of Portico committed p, and may mean something else by it.
func isNewer(p group.Progress) bool {
	var n note
	_ = json.Unmarshal([]byte(p.Note), &n) // it reads the format even where other members have changed
	return n.Format > noteFormat
}

func checkpointOf(p group.Progress, log string) checkpoint {
	var n note
	if json.Unmarshal([]byte(p.Note), &n) != nil || n.Format != noteFormat {
		n = note{Log: log} // an operator has moved the offset with Kafka's own tools
	}
	s := checkpoint{tail.Place{Log: n.Log, Next: p.Next}, n.Sent, n.Gaps}
	if n.Epoch != nil {
		s.Epoch, s.HasEpoch = *n.Epoch, true
	}
	return s
}

// checkpoints reads a subscription's progress. Where it has none, it stands where it began.
func (d *Dispatcher) checkpoints(ctx context.Context, s registry.Subscription, partitions []int) (map[int]checkpoint, error) {
	var committed map[int]group.Progress
	err := retries.Retry(ctx, func() (_ bool, err error) {
		committed, err = d.Offsets.Read(ctx, s.Group, d.Topic, partitions)
		return true, err
	})
	checkpoints := map[int]checkpoint{}
	for _, partition := range partitions {
		checkpoints[partition] = checkpoint{Place: s.From.Place(partition)}
		if p, ok := committed[partition]; ok {
			if isNewer(p) {
				return nil, registry.ErrNewer
			}
			checkpoints[partition] = checkpointOf(p, s.From.Log)
		}
	}
	return checkpoints, err
}

// progress passes checkpoints from the courier to the goroutine that commits them.
type progress struct {
	mu          sync.Mutex
	checkpoints map[int]checkpoint
}

func (p *progress) snapshot() map[int]checkpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.checkpoints)
}

// pass notes that steps need no more sending.
func (p *progress) pass(steps []step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range steps {
		checkpoint := p.checkpoints[s.partition]
		checkpoint.Place = s.to
		if s.event != nil {
			checkpoint.sent++
		}
		if s.gap {
			checkpoint.gaps++
		}
		p.checkpoints[s.partition] = checkpoint
	}
}

// keepCommitting commits until delivering ends, and once more then. Its first commit
// is of every partition, to renew offsets that Kafka would otherwise let expire.
func (c *courier) keepCommitting(delivering context.Context) {
	var committed map[int]checkpoint
	for stopped := false; !stopped; {
		stopped = !pause.For(delivering, commitEvery)
		checkpoints := c.progress.snapshot()
		if maps.Equal(checkpoints, committed) {
			continue
		}
		stored := map[int]group.Progress{}
		for partition, s := range checkpoints {
			stored[partition] = s.stored()
		}
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		if err := c.Offsets.Commit(ctx, c.share, stored); err != nil {
			c.logger.Debug("progress was not stored; some events may be sent again", "error", err)
		} else {
			committed = checkpoints
		}
		cancel()
	}
}
