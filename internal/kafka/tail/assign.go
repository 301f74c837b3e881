package tail

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/portico-bff/portico/internal/kafka/wire"
)

// assignment is a partition under one leadership.
type assignment struct {
	*partition
	leaderEpoch int32
}

// assign leaves one fetcher running for each leader in metadata, and calls Restart
// for a topic once each of its partitions that needed a starting offset has one.
func (r *Reader) assign(ctx context.Context, metadata wire.Metadata) {
	wanted := r.assignments(metadata)

	// All stop before any starts, so that no partition has two fetchers.
	failures := map[int32]int{}
	for node, f := range r.fetchers {
		retryAt := f.retryAt.Load()
		if f.addr != metadata.Brokers[node] || !slices.Equal(f.assignments, wanted[node]) || retryAt != nil && time.Until(*retryAt) <= 0 {
			f.stop()
			failures[node] = f.failures
			delete(r.fetchers, node)
		}
	}
	// A fetcher that has its starting offsets waits, so that Restart precedes its records.
	var waiting []*fetcher
	for node, assignments := range wanted {
		if f := r.fetchers[node]; f == nil {
			r.fetchers[node] = r.startFetcher(ctx, metadata.Brokers[node], assignments, failures[node])
		} else if f.waiting.Swap(false) {
			waiting = append(waiting, f)
		}
	}
	for _, t := range r.topics {
		r.restartIfDue(t)
	}
	for _, f := range waiting {
		close(f.proceed)
	}
}

func (r *Reader) assignments(metadata wire.Metadata) map[int32][]assignment {
	r.mu.Lock()
	defer r.mu.Unlock()
	byLeader := map[int32][]assignment{}
	for _, t := range r.topics {
		if t.fault != nil {
			continue
		}
		leaders := metadata.Topics[t.name].Leaders
		for p := range r.partitions(t) {
			if int(p.Index) >= len(leaders) || metadata.Brokers[leaders[p.Index].Node] == "" {
				p.fault = fmt.Errorf("%s has no leader", p)
				continue
			}
			leader := leaders[p.Index]
			byLeader[leader.Node] = append(byLeader[leader.Node], assignment{p, leader.Epoch})
		}
	}
	return byLeader
}

// restartIfDue notices the starting offsets that were just learnt. Outside start-up they mean a gap.
func (r *Reader) restartIfDue(t *topicState) {
	r.mu.Lock()
	ready := t.id != ""
	for p := range r.partitions(t) {
		if p.newOffset && !t.restartDue {
			t.restartDue, t.confirmed = true, time.Time{}
			r.gaps++
		}
		p.newOffset, ready = false, ready && p.hasOffset
	}
	r.mu.Unlock()

	if ready && t.restartDue {
		t.restartDue = false
		r.handler.Restart(t.name)
	}
}

// untilRetry returns how long it is until a fetcher that failed is to be replaced.
func (r *Reader) untilRetry() time.Duration {
	soonest := r.interval
	for _, f := range r.fetchers {
		if at := f.retryAt.Load(); at != nil {
			soonest = min(soonest, time.Until(*at))
		}
	}
	return soonest
}

func (r *Reader) stopFetchers() {
	for node, f := range r.fetchers {
		f.stop()
		delete(r.fetchers, node)
	}
}
