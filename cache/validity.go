package cache

import "time"

type dependency struct {
	subject    *subject
	generation uint64
}

func (d dependency) changed() bool { return d.subject.generation.Load() != d.generation }

// Validity is the conditions under which a value is true. The zero value has
// none. Copies share memory: only call Include on one that you began.
type Validity struct {
	dependencies []dependency
	expires      Instant
	// sent is when the oldest fetch that relies on notifications was sent.
	sent Instant
	void bool
	// maybeDeleted is set if it was fetched so soon after a deletion that the source may have lagged.
	maybeDeleted bool
}

// NewValidity returns an empty Validity with room to include parts values.
func NewValidity(parts int) Validity {
	return Validity{dependencies: make([]dependency, 0, parts)}
}

// Include makes v hold only while part does.
func (v *Validity) Include(part *Validity) {
	v.dependencies = append(v.dependencies, part.dependencies...)
	v.expires = Earliest(v.expires, part.expires)
	v.sent = Earliest(v.sent, part.sent)
	v.void, v.maybeDeleted = v.void || part.void, v.maybeDeleted || part.maybeDeleted
}

// ExpireBy makes v end at the latest at the given moment.
func (v *Validity) ExpireBy(at Instant) { v.expires = Earliest(v.expires, at) }

// Expires returns when v ends if nothing changes first.
func (v *Validity) Expires() Instant { return v.expires }

// Void marks a value that serves one request. Nothing built on it is kept.
func (v *Validity) Void() { v.void = true }

// Revoked reports whether v is void or one of its subjects has been evicted.
func (v *Validity) Revoked() bool {
	for _, d := range v.dependencies {
		if d.changed() {
			return true
		}
	}
	return v.void
}

// MarkUsed notes that a client wanted the value, which [Eviction.Idle] reports.
func (v *Validity) MarkUsed(now Instant) {
	for _, d := range v.dependencies {
		d.subject.usedAt.Store(now.mono)
	}
}

// inTime must be asked before Revoked: a proof vouches for the evictions made
// before it was published.
func (c *Cache) inTime(v *Validity, now Instant) bool {
	if !v.expires.IsZero() && now.Since(v.expires) >= 0 {
		return false
	}
	return v.sent.IsZero() || c.vouches(v.sent, now)
}

// Holds reports whether v is good for a request that started at now.
func (c *Cache) Holds(v *Validity, now Instant) bool {
	return c.inTime(v, now) && !v.Revoked()
}

// Staleness returns at least how long ago v stopped holding. It is not ok to
// serve v stale if one of its subjects was deleted. fetched is when its fetch was sent.
func (c *Cache) Staleness(v *Validity, fetched, now Instant) (stale time.Duration, ok bool) {
	if !v.expires.IsZero() {
		stale = max(stale, now.Since(v.expires))
	}
	if !v.sent.IsZero() && !c.options.Local {
		stale = max(stale, now.Since(c.vouchedUntil(v.sent)))
	}
	ok = !v.void && !v.maybeDeleted
	for _, d := range v.dependencies {
		shard, _ := c.subjectShard(d.subject.name)
		shard.mu.Lock()
		switch {
		case d.subject.deleted > d.generation:
			ok = false
		case d.changed() && d.subject.outdated == d.generation && d.subject.outdatedAt != 0:
			stale = max(stale, time.Duration(now.mono-d.subject.outdatedAt))
		case d.changed():
			stale = max(stale, now.Since(fetched))
		}
		shard.mu.Unlock()
	}
	return stale, ok
}

// Source says how far the origin of a fetch can be relied on.
type Source struct {
	// Notified sources announce every change, so their values need the lease.
	Notified bool
	// Settle is how far the source's reads may lag its notifications.
	Settle time.Duration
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
}

// Watch begins a fetch that depends on name. Call it before sending.
func (c *Cache) Watch(source Source, name string) *Watch {
	c.lease.mu.Lock()
	w := &Watch{cache: c, Sent: Now(), settle: source.Settle}
	since := c.lease.current.Load().since
	c.lease.mu.Unlock()

	if source.Notified {
		w.sent = w.Sent
		// A notification just before the restart was missed, and may be settling.
		w.expireIfSettling(since.mono)
	}
	w.depend(name)
	return w
}

// Add names a subject that only the answer revealed, such as a redirect's target.
func (w *Watch) Add(name string) {
	if w.depend(name) >= w.Sent.mono {
		w.Overtaken = true
		w.Void()
	}
}

func (w *Watch) depend(name string) (lastEvicted int64) {
	d, hash := w.cache.acquire(name, w.Sent)
	w.dependencies = append(w.dependencies, d)
	lastEvicted = w.cache.recent.last(hash)
	w.expireIfSettling(lastEvicted)
	w.maybeDeleted = w.maybeDeleted || w.settle > 0 && time.Duration(w.Sent.mono-w.cache.deletions.last(hash)) < w.settle
	return lastEvicted
}

func (w *Watch) expireIfSettling(notified int64) {
	if left := w.settle - time.Duration(w.Sent.mono-notified); w.settle > 0 && left > 0 {
		w.Settled = Earliest(w.Settled, w.Sent.Add(left))
		w.ExpireBy(w.Settled)
	}
}

// Remember has evictions of the watched subjects report recipe.
func (w *Watch) Remember(recipe Recipe) {
	sameKey := func(other Recipe) bool { return other.Key() == recipe.Key() }
	for _, d := range w.dependencies {
		w.cache.annotate(d.subject, func(n *notes) { n.recipes = appendLatest(n.recipes, recipe, maxRecipes, sameKey) })
	}
}

// Relate has evictions of the fetch's first subject report name as related.
func (w *Watch) Relate(name string) {
	sameName := func(other string) bool { return other == name }
	w.cache.annotate(w.dependencies[0].subject, func(n *notes) { n.related = appendLatest(n.related, name, maxRelated, sameName) })
}

// Close ends the watch. Entries stored with its Validity go on hearing of changes.
func (w *Watch) Close() { w.cache.release(w.dependencies) }
