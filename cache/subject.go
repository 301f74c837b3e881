package cache

// Locking: a subjectShard's mutex guards its map and the plain fields of its
// subjects. It is never held while another lock is taken.
//
// An eviction notes the time in recent, raises the subject's generation, then
// raises the epoch. Readers go the other way round, so none can miss it.

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	subjectOverhead = 176
	// maxCopies bounds what one notification can ask to have refetched.
	maxCopies = 16
)

// subject is something that a notification can name. It lives as long as an
// entry or a fetch depends on it, so a page outlives the parts it was built from.
type subject struct {
	generation atomic.Uint64
	refs       atomic.Int32
	// kept is set when an entry is stored at the current generation.
	kept   atomic.Bool
	usedAt atomic.Int64
	name   string

	// The last eviction that outdated a kept entry ended this generation, at this time.
	outdated   uint64
	outdatedAt int64
	// deleted is the generation that the last deletion began.
	deleted uint64
	copies  []Key
}

type subjectShard struct {
	mu     sync.Mutex
	byName map[string]*subject
}

func (c *Cache) subjectShard(name string) (*subjectShard, uint64) {
	hash := maphash.String(c.seed, name)
	return &c.subjects[hash>>58], hash
}

func (s *subjectShard) revokeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.byName {
		sub.deleted = sub.generation.Add(1)
	}
}

// Eviction tells what an evicted subject had been good for.
type Eviction struct {
	// Copies are the keys most recently given to [Watch.Remember].
	Copies []Key
	// Idle is the time since a client last used something built on it.
	Idle time.Duration
}

// Evict outdates every entry and revokes every fetch that depends on name.
// What is deleted is not served stale either.
func (c *Cache) Evict(name string, deleted bool, now Instant) Eviction {
	shard, hash := c.subjectShard(name)
	c.recent.note(hash, now)

	shard.mu.Lock()
	defer shard.mu.Unlock()
	sub := shard.byName[name]
	if sub == nil {
		return Eviction{}
	}
	generation := sub.generation.Add(1)
	if sub.kept.Swap(false) {
		sub.outdated, sub.outdatedAt = generation-1, now.mono
	}
	if deleted {
		sub.deleted = generation
	}
	c.epoch.Add(1)
	return Eviction{Copies: slices.Clone(sub.copies), Idle: time.Duration(now.mono - sub.usedAt.Load())}
}

func (c *Cache) acquire(name string, now Instant) (dependency, uint64) {
	shard, hash := c.subjectShard(name)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	sub := shard.byName[name]
	if sub == nil {
		sub = &subject{name: strings.Clone(name)}
		sub.usedAt.Store(now.mono - int64(24*time.Hour))
		shard.byName[sub.name] = sub
		c.used.Add(subjectOverhead + int64(len(name)))
	}
	sub.refs.Add(1)
	return dependency{sub, sub.generation.Load()}, hash
}

// retain fails for a subject that has left the index and so hears nothing.
func (s *subject) retain() bool {
	for {
		refs := s.refs.Load()
		if refs == 0 {
			return false
		}
		if s.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
}

func (c *Cache) release(dependencies []dependency) {
	for _, d := range dependencies {
		if d.subject.refs.Add(-1) == 0 {
			c.forget(d.subject)
		}
	}
}

func (c *Cache) forget(sub *subject) {
	shard, _ := c.subjectShard(sub.name)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if sub.refs.Load() != 0 || shard.byName[sub.name] != sub {
		return
	}
	delete(shard.byName, sub.name)
	// Whoever still holds a dropped entry can no longer learn of a change.
	sub.deleted = sub.generation.Add(1)
	c.epoch.Add(1)
	c.used.Add(-subjectOverhead - int64(len(sub.name)) - copiesCost(sub.copies))
}

func (c *Cache) remember(sub *subject, key Key) {
	shard, _ := c.subjectShard(sub.name)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	before := copiesCost(sub.copies)
	sub.copies = slices.DeleteFunc(sub.copies, func(k Key) bool { return k == key })
	if len(sub.copies) == maxCopies {
		sub.copies = slices.Delete(sub.copies, 0, 1)
	}
	sub.copies = append(sub.copies, key)
	c.used.Add(copiesCost(sub.copies) - before)
}

func copiesCost(keys []Key) (cost int64) {
	for _, key := range keys {
		cost += 24 + int64(len(key.Name))
	}
	return cost
}

// recent remembers when any name was last evicted, cached or not, in fixed
// memory. Names share slots, so it may say too late but never too early.
type recent []atomic.Int64

// recentBias keeps stored times positive, so that zero means never.
const recentBias = 1 << 62

func (r recent) slots(hash uint64) [2]*atomic.Int64 {
	mask := uint64(len(r) - 1)
	return [2]*atomic.Int64{&r[hash&mask], &r[hash>>24&mask]}
}

func (r recent) note(hash uint64, now Instant) {
	for _, slot := range r.slots(hash) {
		for old := slot.Load(); old < now.mono+recentBias; old = slot.Load() {
			slot.CompareAndSwap(old, now.mono+recentBias)
		}
	}
}

func (r recent) last(hash uint64) int64 {
	slots := r.slots(hash)
	return min(slots[0].Load(), slots[1].Load()) - recentBias
}
