package cache

// Locking: readers load lease.current. Writers, and Watch while it stamps a
// fetch, hold lease.mu, so no fetch is stamped between a restart's reading of
// the clock and its publication.

import (
	"sync"
	"sync/atomic"
	"time"
)

type lease struct {
	mu      sync.Mutex
	current atomic.Pointer[proof]
}

// proof says that every notification acknowledged between since and asOf has
// been applied.
type proof struct{ since, asOf Instant }

func (p *proof) holds(now Instant, maxLag time.Duration) bool {
	return !p.asOf.IsZero() && now.Since(p.asOf) < maxLag
}

// Restart says that notifications from before now may have been missed. What
// was fetched earlier stays, with its validators, but no lease will cover it.
func (c *Cache) Restart() {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	c.lease.current.Store(&proof{since: Now()})
}

// Confirm says that every notification acknowledged between the last Restart
// and asOf has been through Evict.
func (c *Cache) Confirm(asOf time.Time) {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	current, at := c.lease.current.Load(), At(asOf)
	if current.asOf.IsZero() || current.asOf.Before(at) {
		c.lease.current.Store(&proof{since: current.since, asOf: at})
	}
}

// vouches reports whether any notification acknowledged after sent, and more
// than MaxLag before now, must have been applied.
func (c *Cache) vouches(sent, now Instant) bool {
	if c.options.Local || now.Since(sent) < c.options.MaxLag {
		return true
	}
	p := c.lease.current.Load()
	return p.holds(now, c.options.MaxLag) && !sent.Before(p.since)
}

// vouchedUntil returns when vouches turns false unless a new proof arrives.
func (c *Cache) vouchedUntil(sent Instant) Instant {
	if p := c.lease.current.Load(); !p.asOf.IsZero() && !sent.Before(p.since) && sent.Before(p.asOf) {
		sent = p.asOf
	}
	return sent.Add(c.options.MaxLag)
}
