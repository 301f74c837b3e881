package cache

import (
	"slices"
	"time"
)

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
	// Most values need one lease, which is kept in place so that a check reads no other memory.
	lease      reliance
	moreLeases []reliance
	void       bool
	// maybeDeleted is set if it was fetched so soon after a deletion that the source may have lagged.
	maybeDeleted bool
}

// NewValidity returns an empty Validity with room to include parts values.
func NewValidity(parts int) Validity {
	return Validity{dependencies: make([]dependency, 0, parts)}
}

// Include makes v hold only while part does.
func (v *Validity) Include(part *Validity) {
	// What many parts share, such as the path above them, shows up among the first few.
	early := v.dependencies[:min(len(v.dependencies), 8)]
	for _, d := range part.dependencies {
		if !slices.Contains(early, d) {
			v.dependencies = append(v.dependencies, d)
		}
	}
	v.expires = Earliest(v.expires, part.expires)
	v.rely(part.lease)
	for _, r := range part.moreLeases {
		v.rely(r)
	}
	v.void, v.maybeDeleted = v.void || part.void, v.maybeDeleted || part.maybeDeleted
}

func (v *Validity) rely(r reliance) {
	if r.lease == nil {
		return
	}
	if v.lease.lease == nil || v.lease.lease == r.lease {
		v.lease = reliance{r.lease, Earliest(v.lease.sent, r.sent)}
		return
	}
	i := slices.IndexFunc(v.moreLeases, func(other reliance) bool { return other.lease == r.lease })
	if i < 0 {
		v.moreLeases = append(v.moreLeases, r)
	} else if sent := Earliest(v.moreLeases[i].sent, r.sent); sent != v.moreLeases[i].sent {
		v.moreLeases[i].sent = sent
	}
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

// Idle returns how long ago a client last wanted the value, or another with all its subjects.
func (v *Validity) Idle(now Instant) (idle time.Duration) {
	for _, d := range v.dependencies {
		idle = max(idle, time.Duration(now.mono-d.subject.usedAt.Load()))
	}
	return idle
}

// inTime must be asked before Revoked: a proof vouches for the evictions and doubts made
// before it was published.
func (c *Cache) inTime(v *Validity, now Instant) bool {
	if !v.expires.IsZero() && now.Since(v.expires) >= 0 || !c.vouches(&v.lease, now) {
		return false
	}
	for i := range v.moreLeases {
		if !c.vouches(&v.moreLeases[i], now) {
			return false
		}
	}
	if due := c.doubts.due.Load(); due != nil && now.Since(*due) >= 0 {
		c.sweepDue(now)
	}
	return true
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
	stale = max(stale, c.unvouchedFor(&v.lease, now))
	for i := range v.moreLeases {
		stale = max(stale, c.unvouchedFor(&v.moreLeases[i], now))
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
