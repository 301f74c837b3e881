package cache

// Locking: a subjectShard's mutex guards its map and the plain fields of its
// subjects. It is never held while another lock is taken.
//
// An eviction notes the time in recent, raises the subject's generation, then
// raises the epoch. Readers go the other way round, so none can miss it.

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	subjectOverhead = 192
	// maxRelated bounds the names that a subject passes an eviction on to.
	maxRelated = 256
	// maxRecipes bounds what one notification can ask to have refetched.
	maxRecipes = 16
)

// subject is something that a notification can name. It lives as long as an
// entry or a fetch depends on it, so a page outlives the parts it was built from.
type subject struct {
	generation atomic.Uint64
	refs       atomic.Int32
	// kept is set when an entry is stored at the current generation.
	kept atomic.Bool
	// fetched is set once an answer for this very subject has been seen.
	fetched atomic.Bool
	usedAt  atomic.Int64
	name    string

	// The last eviction that outdated a kept entry ended this generation, at this time.
	outdated   uint64
	outdatedAt int64
	// deleted is the generation that the last deletion began.
	deleted   uint64
	evictedAt int64
	notes     *notes
}

// notes are what only a few subjects have.
type notes struct {
	recipes []Recipe
	related []string
}

func (n *notes) cost() (cost int64) {
	if n == nil {
		return 0
	}
	for _, recipe := range n.recipes {
		cost += 16 + int64(recipe.Size())
	}
	for _, name := range n.related {
		cost += 16 + int64(len(name))
	}
	return cost + 48
}

type subjectShard struct {
	mu     sync.Mutex
	byName map[string]*subject
}

func (c *Cache) subjectShard(name string) (*subjectShard, uint64) {
	hash := maphash.String(c.seed, name)
	return &c.subjects[hash>>58], hash
}

// eachSubject calls visit with the subject's shard locked.
func (c *Cache) eachSubject(visit func(*subject)) {
	for i := range c.subjects {
		shard := &c.subjects[i]
		shard.mu.Lock()
		for _, sub := range shard.byName {
			visit(sub)
		}
		shard.mu.Unlock()
	}
}

// Subjects returns the names that wanted accepts, the most recently used first.
// wanted must be quick, and must not call the cache.
func (c *Cache) Subjects(wanted func(name string) bool) []string {
	type use struct {
		name string
		at   int64
	}
	var uses []use
	c.eachSubject(func(sub *subject) {
		if wanted(sub.name) {
			uses = append(uses, use{sub.name, sub.usedAt.Load()})
		}
	})
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(b.at, a.at) })
	names := make([]string, len(uses))
	for i, u := range uses {
		names[i] = u.name
	}
	return names
}

// Recipe says how to fetch a value again. Its subjects keep it, since a page
// may still be in use after the LRU has dropped the value itself.
type Recipe interface {
	Key() Key
	// Size is how many bytes it holds.
	Size() int
}

// Eviction tells what an evicted subject had been good for.
type Eviction struct {
	// Recipes are those most recently given to [Watch.Remember].
	Recipes []Recipe
	// Related are the names most recently given to [Watch.Relate].
	Related []string
	// Fetched is set if [Watch.Relate] was called at all, so that Related can be trusted.
	Fetched bool
	// Idle is the time since a client last used something built on it.
	Idle time.Duration
}

// Evict outdates every entry and revokes every fetch that depends on name.
// What is deleted is not served stale either.
func (c *Cache) Evict(name string, deleted bool, now Instant) Eviction {
	shard, hash := c.subjectShard(name)
	c.recent.note(hash, now)
	if deleted {
		c.deletions.note(hash, now)
	}

	shard.mu.Lock()
	defer shard.mu.Unlock()
	sub := shard.byName[name]
	if sub == nil {
		return Eviction{}
	}
	if generation := sub.outdate(now); deleted {
		sub.deleted = generation
	}
	sub.evictedAt = now.mono
	c.epoch.Add(1)
	return sub.eviction(now)
}

// Outdate is Evict for a subject of which no change was announced, so nothing settles.
func (c *Cache) Outdate(name string, now Instant) Eviction {
	shard, _ := c.subjectShard(name)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	sub := shard.byName[name]
	if sub == nil {
		return Eviction{}
	}
	sub.outdate(now)
	c.epoch.Add(1)
	return sub.eviction(now)
}

// outdate begins a new generation. The caller holds the shard's mutex, and then raises the epoch.
func (s *subject) outdate(now Instant) (generation uint64) {
	generation = s.generation.Add(1)
	if s.kept.Swap(false) {
		s.outdated, s.outdatedAt = generation-1, now.mono
	}
	return generation
}

func (s *subject) eviction(now Instant) Eviction {
	eviction := Eviction{Idle: time.Duration(now.mono - s.usedAt.Load()), Fetched: s.fetched.Load()}
	if s.notes != nil {
		eviction.Recipes, eviction.Related = slices.Clone(s.notes.recipes), slices.Clone(s.notes.related)
	}
	return eviction
}

// LastEviction returns how long ago name was evicted, if that happened while
// something here depended on it.
func (c *Cache) LastEviction(name string, now Instant) (ago time.Duration, ok bool) {
	shard, _ := c.subjectShard(name)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if sub := shard.byName[name]; sub != nil && sub.evictedAt != 0 {
		return time.Duration(now.mono - sub.evictedAt), true
	}
	return 0, false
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
	c.used.Add(-subjectOverhead - int64(len(sub.name)) - sub.notes.cost())
}

func (c *Cache) annotate(sub *subject, change func(*notes)) {
	shard, _ := c.subjectShard(sub.name)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	before := sub.notes.cost()
	if sub.notes == nil {
		sub.notes = &notes{}
	}
	change(sub.notes)
	c.used.Add(sub.notes.cost() - before)
}

// appendLatest adds item to the end of a list of at most limit, in place of any that it replaces.
func appendLatest[T any](list []T, item T, limit int, replaces func(T) bool) []T {
	list = slices.DeleteFunc(list, replaces)
	if len(list) == limit {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, item)
}

// recent remembers when any name was last evicted, cached or not, in fixed
// memory. Names share slots, so it may say too late but never too early.
type recent []atomic.Int64

// recentBias keeps stored times positive, so that zero means never.
const recentBias = 1 << 62

// never is a time before any other.
const never = -recentBias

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
