package cache

// Locking: doubts.mu guards changes to the list, and is held through a sweep,
// which takes each subject shard's mutex in turn. Fetches read the list without it.
//
// A doubt outdates its subjects at once. Repeats within MaxLag are merged into
// one more sweep, MaxLag after the first. That keeps the promise:
//  1. A sweep at time A outdates everything fetched before A.
//  2. A repeat arrives, about a change at time T. A copy that lacks the change
//     was sent between A and T.
//  3. The second sweep is at A+MaxLag, no later than T+MaxLag.
//
// The first check that starts after that moment makes the sweep itself, so no
// late timer can stretch the bound.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxNarrowDoubts bounds the walks over all subjects in one MaxLag.
	maxNarrowDoubts = 16
	// keptDoubts is how many scopes are remembered for the fetches that follow them.
	keptDoubts = 256
)

// Scope is a set of subjects that may have changed.
type Scope struct {
	// Name is equal for equal scopes.
	Name string
	// Covers is nil if the scope is the one subject called Name.
	Covers func(subject string) bool
	// Narrow is set if the caller has a wider scope to fall back on.
	Narrow bool
}

func (s *Scope) covers(subject string) bool {
	if s.Covers == nil {
		return subject == s.Name
	}
	return s.Covers(subject)
}

// doubt is the history of one scope. Once it is in the list it never changes.
type doubt struct {
	Scope
	raised, swept Instant
	// pending is set while a repeat awaits its sweep.
	pending bool
}

type doubtList struct {
	all []*doubt
	// forgotten is the latest sweep of any scope that has left the list.
	forgotten Instant
}

type doubts struct {
	// due is when the next merged sweep is, or nil.
	due  atomic.Pointer[Instant]
	list atomic.Pointer[doubtList]
	mu   sync.Mutex
}

// Doubt has everything that depends on a subject in scope checked again when it
// is next used. However often it is called, that happens once in each MaxLag.
// It refuses a narrow scope if there have lately been too many.
func (c *Cache) Doubt(scope Scope) (accepted bool) {
	c.doubts.mu.Lock()
	defer c.doubts.mu.Unlock()
	now, list := Now(), *c.doubts.list.Load()
	active := func(d *doubt) bool { return d.pending || now.Since(d.swept) < c.options.MaxLag }

	d, narrow := &doubt{Scope: scope, raised: now, swept: now}, 0
	others := make([]*doubt, 0, len(list.all)+1)
	for _, old := range list.all {
		switch {
		case old.Name != scope.Name:
			others = append(others, old)
			if old.Narrow && active(old) {
				narrow++
			}
		case now.Since(old.swept) < c.options.MaxLag:
			d.swept, d.pending = old.swept, true
		}
	}
	if scope.Narrow && !d.pending && narrow >= maxNarrowDoubts {
		return false
	}
	if len(others) >= keptDoubts && !active(others[0]) {
		if list.forgotten.IsZero() || list.forgotten.Before(others[0].swept) {
			list.forgotten = others[0].swept
		}
		others = others[1:]
	}
	list.all = append(others, d)
	c.doubts.list.Store(&list)
	if !d.pending {
		c.sweep(&d.Scope, now)
	}
	c.scheduleSweep(&list)
	return true
}

// sweepDue makes the merged sweeps that a request which started at now must see.
func (c *Cache) sweepDue(started Instant) {
	c.doubts.mu.Lock()
	defer c.doubts.mu.Unlock()
	now, list := Now(), *c.doubts.list.Load()
	list.all = slices.Clone(list.all)
	var due []*doubt
	for i, d := range list.all {
		if d.pending && started.Since(d.swept) >= c.options.MaxLag {
			list.all[i] = &doubt{Scope: d.Scope, raised: d.raised, swept: now}
			due = append(due, d)
		}
	}
	c.doubts.list.Store(&list)
	for _, d := range due {
		c.sweep(&d.Scope, now)
	}
	c.scheduleSweep(&list)
}

func (c *Cache) scheduleSweep(list *doubtList) {
	var due Instant
	for _, d := range list.all {
		if d.pending {
			due = Earliest(due, d.swept.Add(c.options.MaxLag))
		}
	}
	if due.IsZero() {
		c.doubts.due.Store(nil)
	} else {
		c.doubts.due.Store(&due)
	}
}

// sweep must come after its doubt is in the list. A fetch takes its subject
// first and reads the list second, so it is caught by one or the other.
func (c *Cache) sweep(scope *Scope, now Instant) {
	if scope.Covers == nil {
		c.Outdate(scope.Name, now)
		return
	}
	c.eachSubject(func(sub *subject) {
		if scope.Covers(sub.name) {
			sub.outdate(now)
		}
	})
	c.epoch.Add(1)
}

// lastDoubt returns when a subject was last swept, and when it was last doubted
// with no sweep still to come. It ignores what was over a horizon before sent.
func (c *Cache) lastDoubt(name string, sent Instant, horizon time.Duration) (swept, raised int64) {
	swept, raised = never, never
	list := c.doubts.list.Load()
	if !list.forgotten.IsZero() {
		swept, raised = list.forgotten.mono, list.forgotten.mono
	}
	for _, d := range list.all {
		if sent.mono-d.swept.mono > int64(horizon) || !d.covers(name) {
			continue
		}
		if swept = max(swept, d.swept.mono); !d.pending {
			raised = max(raised, d.raised.mono)
		}
	}
	return swept, raised
}
