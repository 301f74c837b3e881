package cache

import (
	"sync/atomic"
	"time"
)

// touchEvery is how often a hot entry passes its use on to its subjects.
const touchEvery = 10 * time.Second

// Entry is the cache's record of a value. A type embeds it to be storable, and
// sets Validity before Put. A stored value is shared: it must never change.
type Entry struct {
	key Key
	// used gives the entry a second chance when it reaches the end of its list.
	used    atomic.Bool
	touched atomic.Int64
	// checked is one more than the last epoch at which no subject had changed.
	checked atomic.Uint64
	value   Value

	Validity Validity

	// Guarded by the shard's mutex.
	hash      uint64
	cost      int64
	stored    bool
	protected bool
}

// Value is any type that embeds Entry.
type Value interface{ entry() *Entry }

func (e *Entry) entry() *Entry { return e }

// Key returns what the value was stored under.
func (e *Entry) Key() Key { return e.key }

// Fresh is [Cache.Holds] for an entry, and quicker when nothing has changed.
func (c *Cache) Fresh(e *Entry, now Instant) bool {
	if !c.inTime(&e.Validity, now) {
		return false
	}
	epoch := c.epoch.Load() + 1
	if e.checked.Load() == epoch {
		return true
	}
	if e.Validity.Revoked() {
		return false
	}
	e.checked.Store(epoch)
	return true
}

// Touch notes that a client used the entry. It reports true the first time and
// then every few seconds, and otherwise writes nothing.
func (e *Entry) Touch(now Instant) bool {
	if last := e.touched.Load(); last != 0 && now.mono-last < int64(touchEvery) {
		return false
	}
	e.touched.Store(now.mono)
	e.Validity.MarkUsed(now)
	return true
}

// Get returns what is kept under key, fresh or not: an outdated value still
// has its validators and its links. Get does not keep key.Name.
func Get[V Value](c *Cache, key Key) (value V, ok bool) {
	hash := c.hash(key)
	e := c.slot(hash).Load()
	if e == nil || e.key != key {
		if e = c.find(hash); e == nil || e.key != key {
			return value, false
		}
	}
	if !e.used.Load() {
		e.used.Store(true)
	}
	value, ok = e.value.(V)
	return value, ok
}

func (c *Cache) slot(hash uint64) *atomic.Pointer[Entry] {
	return &c.front[hash&uint64(len(c.front)-1)]
}

// Next walks round a sample of the kept values of one type and returns the
// first after cursor that wanted accepts. It does not count as a use.
func Next[V Value](c *Cache, cursor *int, wanted func(V) bool) (value V, ok bool) {
	for range c.front {
		*cursor = (*cursor + 1) % len(c.front)
		if e := c.front[*cursor].Load(); e != nil {
			if found, ok := e.value.(V); ok && wanted(found) {
				return found, true
			}
		}
	}
	return value, false
}
