package cache

// Locking: readers load Lease.current. Writers hold Lease.mu, and so does a
// Watch when it reads the last restart, so that it cannot miss one whose clock
// reading came first.

import (
	"sync"
	"sync/atomic"
	"time"
)

// Lease is the proof that one source's notifications are being applied. While
// it holds, what was fetched from that source is trusted without asking.
type Lease struct {
	cache   *Cache
	mu      sync.Mutex
	current atomic.Pointer[proof]
}

// proof says that every notification acknowledged between since and asOf has
// been applied.
type proof struct{ since, asOf Instant }

func (p *proof) holds(now Instant, maxLag time.Duration) bool {
	return !p.asOf.IsZero() && now.Since(p.asOf) < maxLag
}

// NewLease returns a lease that has no proof yet.
func (c *Cache) NewLease() *Lease {
	l := &Lease{cache: c}
	l.Restart()
	return l
}

// Restart says that notifications from before now may have been missed. What
// was fetched earlier stays, with its validators, but no proof will cover it.
func (l *Lease) Restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.Store(&proof{since: Now()})
}

// Confirm says that every notification acknowledged between the last Restart
// and asOf has been through Evict or Doubt.
func (l *Lease) Confirm(asOf time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	current, at := l.current.Load(), At(asOf)
	if current.asOf.IsZero() || current.asOf.Before(at) {
		l.current.Store(&proof{since: current.since, asOf: at})
	}
}

// Held reports whether the latest proof is younger than MaxLag, or none is needed.
func (l *Lease) Held(now Instant) bool {
	return l.cache.options.Local || l.current.Load().holds(now, l.cache.options.MaxLag)
}

func (l *Lease) restartedAt() Instant {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current.Load().since
}

// reliance is a lease that a value needs, and when its oldest fetch under that lease was sent.
type reliance struct {
	lease *Lease
	sent  Instant
}

// vouches reports whether any notification acknowledged after r.sent, and more
// than MaxLag before now, must have been applied.
func (c *Cache) vouches(r *reliance, now Instant) bool {
	if r.lease == nil || c.options.Local || now.Since(r.sent) < c.options.MaxLag {
		return true
	}
	p := r.lease.current.Load()
	return p.holds(now, c.options.MaxLag) && !r.sent.Before(p.since)
}

// unvouchedFor returns how long ago vouches turned false.
func (c *Cache) unvouchedFor(r *reliance, now Instant) time.Duration {
	if r.lease == nil || c.options.Local {
		return 0
	}
	known := r.sent
	if p := r.lease.current.Load(); !p.asOf.IsZero() && !known.Before(p.since) && known.Before(p.asOf) {
		known = p.asOf
	}
	return now.Since(known) - c.options.MaxLag
}
