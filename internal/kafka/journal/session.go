package journal

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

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
