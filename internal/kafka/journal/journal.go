// Package journal treats one Kafka topic as a set of logs: it creates the topic,
// says where each partition ends, and reads from offsets that the caller keeps.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/pause"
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
	for delay := retryPause / 16; ; delay = min(2*delay, retryPause) {
		ends, err := j.sharedEnds(ctx)
		if err == nil {
			return ends, nil
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !pause.For(ctx, delay) {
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
