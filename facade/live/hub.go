// Package live keeps listeners up to date with a page, as server-sent events.
package live

// Locking: Hub.mu guards the watched pages. It is never held while a page is
// built or a listener is written to.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/internal/problem"
)

// tick is how often pages are checked, and so how long a burst has to merge.
// Checking, unlike being told, also finds an expired part and a lost lease.
const tick = 20 * time.Millisecond

// Hub watches each page once, however many are listening to it.
type Hub struct {
	mu      sync.Mutex
	watched map[*compose.Page]*watch

	rebuilds           singleflight.Group
	listeners, waiting atomic.Int64
	// longestPause is how often a page that cannot be kept is built again.
	longestPause time.Duration
}

type watch struct {
	plan      *compose.Plan
	listeners int
	outdated  chan struct{}
}

// NewHub returns a hub whose streams lag a change by at most about maxLag more
// than a request would. It needs Run.
func NewHub(maxLag time.Duration) *Hub {
	return &Hub{watched: map[*compose.Page]*watch{}, longestPause: max(maxLag/2, tick)}
}

// Listeners returns how many streams are open.
func (h *Hub) Listeners() int64 { return h.listeners.Load() }

// Waiting returns how many streams are waiting for their page to be rebuilt.
func (h *Hub) Waiting() int64 { return h.waiting.Load() }

// Run checks the watched pages until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			h.check(cache.Now())
		case <-ctx.Done():
			return
		}
	}
}

func (h *Hub) check(now cache.Instant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for page, w := range h.watched {
		if w.plan.Fresh(page, now) {
			page.Touch(now)
		} else {
			close(w.outdated)
			delete(h.watched, page)
		}
	}
}

// watch returns a channel that closes when page is outdated, and a way to stop.
func (h *Hub) watch(plan *compose.Plan, page *compose.Page) (outdated <-chan struct{}, stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.watched[page]
	if w == nil {
		w = &watch{plan: plan, outdated: make(chan struct{})}
		h.watched[page] = w
	}
	w.listeners++
	return w.outdated, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if w.listeners--; w.listeners == 0 && h.watched[page] == w {
			delete(h.watched, page)
		}
	}
}

type rebuilt struct {
	page     *compose.Page
	err      *problem.Error
	audience string
	began    cache.Instant
}

// current returns the page for r. Listeners that probably want the same page share
// one build. Each takes its result only if they may see it, and only if it began
// after since, when they got their last page: an earlier build could be older.
func (h *Hub) current(plan *compose.Plan, r *compose.Request, since cache.Instant) (*compose.Page, *problem.Error) {
	r.Now = cache.Now()
	if page, fresh := plan.Lookup(r); fresh {
		return page, nil
	}
	own := false
	shared := h.rebuilds.DoChan(plan.CoalesceKey(r), func() (any, error) {
		own = true
		return build(plan, r), nil
	})
	h.waiting.Add(1)
	b := (<-shared).Val.(rebuilt)
	h.waiting.Add(-1)
	if b.began.Before(since) {
		return h.current(plan, r, since) // that build is over, so the next is a later one
	}
	if !own && (b.audience == "" || b.audience != plan.Audience(b.page, r)) {
		b = build(plan, r)
	}
	return b.page, b.err
}

func build(plan *compose.Plan, r *compose.Request) (b rebuilt) {
	r.Now = cache.Now()
	b.began = r.Now
	var fresh bool
	if b.page, fresh = plan.Lookup(r); !fresh {
		b.page, _, b.err = plan.Build(r, b.page)
	}
	if b.err == nil {
		b.audience = plan.Audience(b.page, r)
	}
	return b
}
