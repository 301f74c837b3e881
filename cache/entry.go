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
	key  Key
	hash uint64
	// used gives the entry a second chance when it reaches the end of its list.
	used    atomic.Bool
	touched atomic.Int64
	// checked is one more than the last epoch at which no subject had changed.
	checked atomic.Uint64
	value   Value

	Validity Validity

	// Guarded by the shard's mutex.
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
