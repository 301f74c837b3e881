package cache

import (
	"slices"
	"time"
)

// firstRecheck is the shortest pause before a lagging source is asked again.
const firstRecheck = 25 * time.Millisecond

// Source says how far the origin of a fetch can be relied on.
type Source struct {
	// Lease is nil unless the source announces every change.
	Lease *Lease
	// Settle is how far the source's reads may lag its notifications.
	Settle time.Duration
	// Since is when Evict began to hear of the source, if that was after the lease's start.
	Since Instant
}

// Watch follows the subjects of one fetch from before it is sent. It belongs
// to one goroutine, which must Close it.
type Watch struct {
	Validity
	// Sent is a moment just before the fetch was sent.
	Sent Instant
	// Overtaken is set when a subject added late may have changed since Sent.
	Overtaken bool
	// Settled is when it expires because a change was settling at Sent, if one was.
	Settled Instant

	cache  *Cache
	settle time.Duration
	// lastEvicted is the latest eviction of any of its subjects.
	lastEvicted int64
	wanted      bool
}

// Watch begins a fetch that depends on these subjects, of which the first is
// its own. Call it before sending.
func (c *Cache) Watch(source Source, subjects ...string) *Watch {
	w := &Watch{cache: c, Sent: Now(), settle: source.Settle, lastEvicted: never}
	w.dependencies = make([]dependency, 0, len(subjects))
	if source.Lease != nil {
		w.Rely(source.Lease)
		if !source.Since.IsZero() {
			w.expireIfSettling(source.Since.mono)
		}
	}
	for _, name := range subjects {
		w.depend(name)
	}
	return w
}

// Wanted notes that a client asked for the value. Subjects added later count as used too.
func (w *Watch) Wanted() {
	w.wanted = true
	w.MarkUsed(w.Sent)
}

// Rely makes the value need a lease, because that source announces some of its subjects.
func (w *Watch) Rely(lease *Lease) {
	w.rely(reliance{lease, w.Sent})
	// A notification just before the restart was missed, and may be settling.
	w.expireIfSettling(lease.restartedAt().mono)
}

// Add names a subject that only the answer revealed, such as a redirect's target.
func (w *Watch) Add(name string) {
	if w.depend(name) >= w.Sent.mono {
		w.Overtaken = true
		w.Void()
	}
}

// depend returns when the subject was last outdated, or never if it was watched already.
func (w *Watch) depend(name string) (outdated int64) {
	if slices.ContainsFunc(w.dependencies, func(d dependency) bool { return d.subject.name == name }) {
		return never
	}
	d, hash := w.cache.acquire(name, w.Sent)
	w.dependencies = append(w.dependencies, d)
	if w.wanted {
		d.subject.usedAt.Store(w.Sent.mono)
	}
	evicted := w.cache.recent.last(hash)
	swept, doubted := w.cache.lastDoubt(name, w.Sent, w.settle)
	w.lastEvicted = max(w.lastEvicted, evicted)
	w.expireIfSettling(max(evicted, doubted))
	w.maybeDeleted = w.maybeDeleted || w.settle > 0 && time.Duration(w.Sent.mono-w.cache.deletions.last(hash)) < w.settle
	return max(evicted, swept)
}

func (w *Watch) expireIfSettling(notified int64) {
	if left := w.settle - time.Duration(w.Sent.mono-notified); w.settle > 0 && left > 0 {
		w.Settled = Earliest(w.Settled, w.Sent.Add(left))
		w.ExpireBy(w.Settled)
	}
}

// AwaitChange is for an answer that does not yet show an announced change. If
// that change is settling, it makes the value expire soon and reports true.
// The pause is twice the change's age, so each is three times the one before.
func (w *Watch) AwaitChange() bool {
	age := time.Duration(w.Sent.mono - w.lastEvicted)
	if age >= w.settle {
		return false
	}
	w.ExpireBy(w.Sent.Add(max(2*age, firstRecheck)))
	return true
}

// Remember has evictions of the watched subjects report recipe.
func (w *Watch) Remember(recipe Recipe) {
	sameKey := func(other Recipe) bool { return other.Key() == recipe.Key() }
	for _, d := range w.dependencies {
		w.cache.annotate(d.subject, func(n *notes) { n.recipes = appendLatest(n.recipes, recipe, maxRecipes, sameKey) })
	}
}

// Relate has evictions of the fetch's own subject report that it was fetched,
// and these names as related.
func (w *Watch) Relate(names []string) {
	own := w.dependencies[0].subject
	for _, name := range names {
		sameName := func(other string) bool { return other == name }
		w.cache.annotate(own, func(n *notes) { n.related = appendLatest(n.related, name, maxRelated, sameName) })
	}
	own.fetched.Store(true)
}

// Close ends the watch. Entries stored with its Validity go on hearing of changes.
func (w *Watch) Close() { w.cache.release(w.dependencies) }
