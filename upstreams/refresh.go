package upstreams

// Locking: refreshQueue.mu guards the queue and is held for nothing slow.

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// refreshIfUsed is how recently a client must have used a copy.
	refreshIfUsed = 10 * time.Minute
	// refreshDebounce lets a burst of events for one URL cause one fetch.
	refreshDebounce = 5 * time.Millisecond
	refreshWorkers  = 32
	maxRefreshQueue = 20_000
)

// refreshQueue holds what to fetch ahead of clients, and when. What does not
// fit is left for the next request to fetch.
type refreshQueue struct {
	mu   sync.Mutex
	due  map[cache.Key]queued
	wake chan struct{}
}

type queued struct {
	recipe *recipe
	at     time.Time
}

func (q *refreshQueue) addUsed(eviction cache.Eviction) {
	if eviction.Idle < refreshIfUsed {
		for _, r := range eviction.Recipes {
			q.add(r.(*recipe), refreshDebounce)
		}
	}
}

func (q *refreshQueue) add(r *recipe, after time.Duration) {
	at := time.Now().Add(after)
	q.mu.Lock()
	defer q.mu.Unlock()
	if old, ok := q.due[r.cacheKey]; ok && at.Before(old.at) || !ok && len(q.due) < maxRefreshQueue {
		q.due[r.cacheKey] = queued{r, at}
	}
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// take removes what is due, and reports whether more is waiting.
func (q *refreshQueue) take(now time.Time) (recipes []*recipe, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, item := range q.due {
		if !item.at.After(now) {
			recipes = append(recipes, item.recipe)
			delete(q.due, key)
		}
	}
	return recipes, len(q.due) > 0
}

// Announce notes that a resource exists. An upstream with Preload fetches it.
func (s *Set) Announce(link string) (matched bool) {
	for u, rest := range s.named(link) {
		matched = true
		if _, query, _ := strings.Cut(link, "?"); query != "" {
			rest += "?" + query
		}
		if target, err := u.Target(rest); err == nil && u.Preload {
			req := anonymous(target)
			s.refresh.add(&recipe{request: req, cacheKey: req.cacheKey()}, refreshDebounce)
		}
	}
	return matched
}

// Maintain refreshes and audits until ctx ends. current returns the set in
// force, which a reload replaces.
func Maintain(ctx context.Context, current func() *Set) {
	var auditor sync.WaitGroup
	auditor.Go(func() { audit(ctx, current) })
	defer auditor.Wait()

	var workers errgroup.Group
	workers.SetLimit(refreshWorkers)
	defer workers.Wait() //nolint:errcheck // the workers return no errors

	queue := &current().refresh
	for more := false; ; {
		if !more {
			pause.Wait(ctx, queue.wake)
		}
		if !pause.For(ctx, refreshDebounce) {
			return
		}
		var recipes []*recipe
		recipes, more = queue.take(time.Now())
		for _, r := range recipes {
			workers.Go(func() error {
				current().refreshOne(ctx, r)
				return nil
			})
		}
	}
}

func (s *Set) refreshOne(ctx context.Context, r *recipe) {
	req, ok := s.restore(r)
	if !ok || ctx.Err() != nil {
		return
	}
	u, key := req.Upstream, r.cacheKey
	if u.busy() {
		s.refresh.add(r, 10*refreshDebounce)
		return
	}
	var d *Document
	now := cache.Now()
	fill, lead := s.fills.Join(key, now, func() (kept bool) {
		d, kept = cache.Get[*Document](s.cache, key)
		return kept && s.cache.Fresh(&d.Entry, now)
	})
	if lead {
		s.fill(ctx, req, key, fill, false)
	}
	if fill != nil {
		<-fill.Done()
		d = fill.Value().document
	}
	// A copy fetched while the change was settling expires when that ends.
	if d != nil && d.Unkept == "" && d.Born.IsZero() && d.Validity.Expires().Since(d.Sent) < u.MaxAge {
		s.refresh.add(r, d.Validity.Expires().Since(cache.Now()))
	}
}

// busy reports whether background work must wait. It leaves clients half the slots.
func (u *Upstream) busy() bool { return u.active.Load() > int64(u.Concurrency/2) }
