package tail

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/wire"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	brokerTimeout = 4 * time.Second
	metadataTTL   = time.Second
)

// quickRetries are for a caller that is waiting.
var quickRetries = pause.Backoff{First: 10 * time.Millisecond, Longest: 200 * time.Millisecond}

// Mark is a place in every partition. The bus stores marks.
type Mark struct {
	// Log is the topic's id, which tells it from an earlier topic of the same name.
	Log     string  `json:"log"`
	Offsets []int64 `json:"offsets"`
	// Epochs, if known, are the leader epochs in which the offsets were learnt.
	Epochs []int32 `json:"epochs,omitempty"`
}

// Place is the first offset not yet read in one partition.
type Place struct {
	Log  string
	Next int64
	// Epoch, if HasEpoch, is the leader epoch in which Next was reached. It shows
	// whether the log has since been cut back and written over.
	Epoch    int32
	HasEpoch bool
}

func placeAt(log string, next int64, epoch int32) Place { return Place{log, next, epoch, true} }

// Place returns m's place in a partition. One added since m starts at zero.
func (m Mark) Place(partition int) Place {
	switch {
	case partition >= len(m.Offsets):
		return Place{Log: m.Log}
	case partition >= len(m.Epochs):
		return Place{Log: m.Log, Next: m.Offsets[partition]}
	}
	return placeAt(m.Log, m.Offsets[partition], m.Epochs[partition])
}

// Topic is one Kafka topic. It is safe for concurrent use.
type Topic struct {
	cluster cluster.Options
	name    string
	logger  *slog.Logger

	turn    chan struct{} // a lock that a context can give up on; it guards the rest
	session *session
	askedAt time.Time
	ends    Mark
	err     error
}

// NewTopic returns a Topic that connects when first used. Its owner calls Close.
func NewTopic(c cluster.Options, name string, logger *slog.Logger) *Topic {
	return &Topic{cluster: c, name: name, logger: cmp.Or(logger, slog.Default()), turn: make(chan struct{}, 1)}
}

// Ends returns a mark past every record acknowledged before the call. It retries
// until ctx ends. Concurrent calls share a request, and must not change the result.
func (t *Topic) Ends(ctx context.Context) (ends Mark, err error) {
	err = quickRetries.Retry(ctx, func() (_ bool, err error) {
		ends, err = t.sharedEnds(ctx)
		return true, err
	})
	if err != nil {
		return Mark{}, fmt.Errorf("read Kafka topic %q: %w", t.name, err)
	}
	return ends, nil
}

func (t *Topic) sharedEnds(ctx context.Context) (Mark, error) {
	calledAt := time.Now()
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return Mark{}, ctx.Err()
	}
	if t.askedAt.After(calledAt) {
		return t.ends, t.err
	}
	if t.session == nil {
		t.session = &session{metadataClient: metadataClient{cluster: t.cluster, timeout: brokerTimeout}, leaders: map[int32]*wire.Conn{}}
		t.session.ctx, t.session.close = context.WithCancel(context.Background())
	}
	unwatch := context.AfterFunc(ctx, t.session.close)
	t.askedAt = time.Now()
	t.ends, t.err = t.session.ends(t.name)
	if !unwatch() || t.err != nil {
		t.session.close()
		t.session = nil
	}
	return t.ends, t.err
}

// Close releases the connections that Ends keeps.
func (t *Topic) Close() {
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	if t.session != nil {
		t.session.close()
		t.session = nil
	}
}

// session holds the connections of Ends. After any error it is closed and replaced.
type session struct {
	metadataClient
	ctx      context.Context
	close    context.CancelFunc
	leaders  map[int32]*wire.Conn
	metadata wire.Metadata
	learntAt time.Time
}

func (s *session) ends(name string) (mark Mark, err error) {
	if time.Since(s.learntAt) > metadataTTL {
		if s.metadata, err = s.lookUp(s.ctx, []string{name}); err != nil {
			return mark, err
		}
		s.learntAt = time.Now()
	}
	topic := s.metadata.Topics[name]
	if err := checkTopic(name, topic); err != nil {
		return mark, err
	}
	mark = Mark{Log: topic.ID, Offsets: make([]int64, len(topic.Leaders))}
	byLeader := map[int32][]wire.Position{}
	for i, leader := range topic.Leaders {
		mark.Epochs = append(mark.Epochs, leader.Epoch)
		byLeader[leader.Node] = append(byLeader[leader.Node], wire.Position{Partition: wire.Partition{Topic: name, Index: int32(i)}, LeaderEpoch: leader.Epoch})
	}
	for node, positions := range byLeader {
		addr := s.metadata.Brokers[node]
		if addr == "" {
			return mark, fmt.Errorf("partition %d has no leader", positions[0].Index)
		}
		if s.leaders[node] == nil {
			if s.leaders[node], err = wire.Dial(s.ctx, s.cluster, addr, s.timeout); err != nil {
				return mark, brokerError(addr, err)
			}
		}
		ends, err := s.leaders[node].Edges(positions, wire.End)
		for i := 0; err == nil && i < len(positions); i++ {
			mark.Offsets[positions[i].Index], err = ends.Of(positions[i].Partition)
		}
		if err != nil {
			return mark, brokerError(addr, err)
		}
	}
	return mark, nil
}
