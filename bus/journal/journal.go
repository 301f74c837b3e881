// Package journal treats one Kafka topic as a set of logs: it creates the topic,
// says where each partition ends, and reads from offsets that the caller keeps.
package journal

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/subscriber/wire"
)

const (
	brokerTimeout = 4 * time.Second
	retryPause    = 200 * time.Millisecond
	layoutTTL     = time.Second
)

// Mark is a place in every partition.
type Mark struct {
	// Log is the topic's id, which tells it from an earlier topic of the same name.
	Log     string  `json:"log"`
	Offsets []int64 `json:"offsets"`
}

// Place is the first offset not yet read in one partition.
type Place struct {
	Log  string
	Next int64
}

// Place returns m's place in a partition. One added since m starts at zero.
func (m Mark) Place(partition int) Place {
	if partition >= len(m.Offsets) {
		return Place{Log: m.Log}
	}
	return Place{Log: m.Log, Next: m.Offsets[partition]}
}

// Journal is one topic. It is safe for concurrent use.
type Journal struct {
	cluster cluster.Options
	topic   string
	logger  *slog.Logger

	turn    chan struct{} // a lock that a context can give up on; it guards the rest
	session *session
	last    answer
}

type answer struct {
	askedAt time.Time
	ends    Mark
	err     error
}

// New returns a Journal that connects when first used. Its owner calls Close.
func New(c cluster.Options, topic string, logger *slog.Logger) *Journal {
	return &Journal{cluster: c, topic: topic, logger: cmp.Or(logger, slog.Default()), turn: make(chan struct{}, 1)}
}

// Ends returns a mark past every record acknowledged before the call. It retries
// until ctx ends. Concurrent calls share a request, and must not change the result.
func (j *Journal) Ends(ctx context.Context) (Mark, error) {
	var cause error
	for pause := retryPause / 16; ; pause = min(2*pause, retryPause) {
		ends, err := j.sharedEnds(ctx)
		if err == nil {
			return ends, nil
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !sleep(ctx, pause) {
			return Mark{}, fmt.Errorf("read Kafka topic %q: %w (%w)", j.topic, cmp.Or(cause, errors.New("no reply")), ctx.Err())
		}
	}
}

func (j *Journal) sharedEnds(ctx context.Context) (Mark, error) {
	calledAt := time.Now()
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return Mark{}, ctx.Err()
	}
	if j.last.askedAt.After(calledAt) {
		return j.last.ends, j.last.err
	}
	if j.session == nil {
		j.session = j.newSession(context.Background())
	}
	unwatch := context.AfterFunc(ctx, j.session.close)
	j.last.askedAt = time.Now()
	j.last.ends, j.last.err = j.session.ends()
	if !unwatch() || j.last.err != nil {
		j.session.close()
		j.session = nil
	}
	return j.last.ends, j.last.err
}

// Close releases the connections that Ends keeps.
func (j *Journal) Close() {
	j.turn <- struct{}{}
	defer func() { <-j.turn }()
	if j.session != nil {
		j.session.close()
		j.session = nil
	}
}

// session is a set of connections and what they said of the topic. After any
// error it is closed and replaced. Only close may be called concurrently.
type session struct {
	journal *Journal
	ctx     context.Context
	close   context.CancelFunc
	seed    *wire.Conn
	leaders map[string]*wire.Conn
	layout  layout
}

type layout struct {
	learnt  time.Time
	log     string
	brokers map[int32]string
	leaders []wire.Leader
}

func (j *Journal) newSession(ctx context.Context) *session {
	ctx, cancel := context.WithCancel(ctx)
	return &session{journal: j, ctx: ctx, close: cancel, leaders: map[string]*wire.Conn{}}
}

func (s *session) dial(addr string) (*wire.Conn, error) {
	conn, err := wire.Dial(s.ctx, s.journal.cluster, addr, brokerTimeout)
	if err != nil {
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	return conn, nil
}

// learn asks for the layout. If the topic is missing, it still learns the brokers.
func (s *session) learn() error {
	seeds, err := s.journal.cluster.Brokers, errors.New("no broker is configured")
	for _, i := range rand.Perm(len(seeds)) {
		if s.seed == nil {
			s.seed, err = s.dial(seeds[i])
		}
	}
	if s.seed == nil {
		return err
	}
	metadata, err := s.seed.Metadata([]string{s.journal.topic})
	if err != nil {
		return err
	}
	topic := metadata.Topics[s.journal.topic]
	s.layout = layout{learnt: time.Now(), log: hex.EncodeToString(topic.ID[:]), brokers: metadata.Brokers, leaders: topic.Leaders}
	if topic.Err == nil && len(topic.Leaders) == 0 {
		return errors.New("it has no partitions yet")
	}
	return topic.Err
}

// position addresses an offset in a partition, and names its leader; "" if it has none.
func (s *session) position(partition int, next int64) (leader string, p wire.Position) {
	p = wire.Position{Partition: wire.Partition{Topic: s.journal.topic, Index: int32(partition)}, Next: next}
	if partition < len(s.layout.leaders) {
		leader, p.LeaderEpoch = s.layout.brokers[s.layout.leaders[partition].Node], s.layout.leaders[partition].Epoch
	}
	return leader, p
}

func (s *session) ends() (Mark, error) {
	if time.Since(s.layout.learnt) > layoutTTL {
		if err := s.learn(); err != nil {
			return Mark{}, err
		}
	}
	byLeader := map[string][]wire.Position{}
	for partition := range s.layout.leaders {
		leader, p := s.position(partition, 0)
		byLeader[leader] = append(byLeader[leader], p)
	}
	if orphans := byLeader[""]; orphans != nil {
		return Mark{}, noLeader(orphans)
	}
	mark := Mark{Log: s.layout.log, Offsets: make([]int64, len(s.layout.leaders))}
	for leader, positions := range byLeader {
		if s.leaders[leader] == nil {
			conn, err := s.dial(leader)
			if err != nil {
				return Mark{}, err
			}
			s.leaders[leader] = conn
		}
		ends, err := s.leaders[leader].Edges(positions, wire.End)
		if err != nil {
			return Mark{}, err
		}
		for _, p := range positions {
			if mark.Offsets[p.Index], err = ends.Of(p.Partition); err != nil {
				return Mark{}, err
			}
		}
	}
	return mark, nil
}

func noLeader(positions []wire.Position) error {
	return fmt.Errorf("partition %d has no leader", positions[0].Index)
}

// sleep reports whether the pause ended before ctx did.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
