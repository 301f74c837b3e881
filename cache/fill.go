package cache

// Locking: Fills.mu guards the map and each fill's validity and begun. The
// value is written before done is closed and read after.
//
// Plain singleflight would break the promise like this:
//  1. A fetch is sent, and the source reads the old value.
//  2. The value changes and its notification evicts.
//  3. A new request joins the fetch from step 1.
//
// So a request joins only a fill that still holds, or one not yet sent.

import "sync"

// Fills lets all who want one key share one fetch.
type Fills[V any] struct {
	cache  *Cache
	mu     sync.Mutex
	newest map[Key]*Fill[V]
}

// Fill is one shared fetch. Its leader calls AwaitTurn, Begin and Finish.
type Fill[V any] struct {
	fills *Fills[V]
	key   Key
	done  chan struct{}
	value V

	begun    bool
	validity Validity
	// previous and turn end when the fill before this one, and the one before
	// that, do.
	previous, turn <-chan struct{}
}

// NewFills returns an empty set of fills that are judged by c.
func NewFills[V any](c *Cache) *Fills[V] {
	return &Fills[V]{cache: c, newest: map[Key]*Fill[V]{}}
}

// Join returns a fill of key that is good for a request that started at now,
// and whether the caller must lead it. Before a new one is made, kept is asked
// whether a fill has just stored the value; if so, the fill returned is nil.
func (f *Fills[V]) Join(key Key, now Instant, kept func() bool) (fill *Fill[V], lead bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.newest[key]
	if current != nil && (!current.begun || f.cache.Holds(&current.validity, now)) {
		return current, false
	}
	if kept() {
		return nil, false
	}
	fill = f.Unshared(key)
	if current != nil {
		fill.previous, fill.turn = current.done, current.previous
	}
	f.newest[key] = fill
	return fill, true
}

// Unshared returns a fill that nobody else can join.
func (f *Fills[V]) Unshared(key Key) *Fill[V] {
	return &Fill[V]{fills: f, key: key, done: make(chan struct{})}
}

// AwaitTurn waits until at most one older fetch of the key is in flight. That
// turns a storm of evictions into two calls per round trip.
func (f *Fill[V]) AwaitTurn() {
	if f.turn != nil {
		<-f.turn
	}
}

// Begin starts the watch. Call it just before sending.
func (f *Fill[V]) Begin(source Source, subjects ...string) *Watch {
	f.fills.mu.Lock()
	defer f.fills.mu.Unlock()
	watch := f.fills.cache.Watch(source, subjects...)
	f.begun, f.validity = true, watch.Validity
	return watch
}

// Superseded reports whether a later fill of the key has taken over.
func (f *Fill[V]) Superseded() bool {
	f.fills.mu.Lock()
	defer f.fills.mu.Unlock()
	newest := f.fills.newest[f.key]
	return newest != nil && newest != f
}

// Finish hands value to all who joined. Store it first, if it is to be kept.
func (f *Fill[V]) Finish(value V) {
	f.value = value
	f.fills.mu.Lock()
	if f.fills.newest[f.key] == f {
		delete(f.fills.newest, f.key)
	}
	f.fills.mu.Unlock()
	close(f.done)
}

// Done is closed when Value is ready.
func (f *Fill[V]) Done() <-chan struct{} { return f.done }

// Value returns what Finish was given.
func (f *Fill[V]) Value() V { return f.value }
