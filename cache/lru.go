package cache

// Locking: a shard's mutex guards its two lists, its entries' bookkeeping and
// writes to their front slots. Subjects are released after it is unlocked.

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// entryOverhead is an Entry, its list element and its map slot.
	entryOverhead  = 192 + 80 + 40
	dependencyCost = 16
	// One part in probationShare of the budget is kept for newcomers.
	probationShare = 8
	// idleAfter is when an unused protected entry gives way to newcomers.
	idleAfter = time.Minute
)

// shard is a segmented LRU. New entries wait in probation and are protected
// only if used again, so a flood of one-off keys displaces only itself.
type shard struct {
	mu                   sync.Mutex
	probation, protected *simplelru.LRU[uint64, *Entry]
}

func newShard() shard {
	// The lists count entries and the budget is in bytes, so they get no bound
	// of their own. NewLRU fails only for a size below one.
	probation, _ := simplelru.NewLRU[uint64, *Entry](math.MaxInt, nil)
	protected, _ := simplelru.NewLRU[uint64, *Entry](math.MaxInt, nil)
	return shard{probation: probation, protected: protected}
}

func (c *Cache) shard(hash uint64) *shard { return &c.shards[hash>>58] }

func (s *shard) peek(hash uint64) *Entry {
	if e, ok := s.probation.Peek(hash); ok {
		return e
	}
	e, _ := s.protected.Peek(hash)
	return e
}

func (c *Cache) find(hash uint64) *Entry {
	s := c.shard(hash)
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.peek(hash)
	if e != nil {
		c.front.put(e)
	}
	return e
}

// Put keeps value, which holds size bytes, in place of whatever key had. It
// refuses a value that is revoked or larger than a quarter of the budget.
// A value is put once, before any other goroutine sees it.
func (c *Cache) Put(key Key, value Value, size int) bool {
	e := value.entry()
	e.key, e.value, e.hash = key, value, c.hash(key)
	e.cost = int64(size + len(key.Name) + entryOverhead + dependencyCost*cap(e.Validity.dependencies))
	if e.cost > c.options.Size/4 || !c.retain(&e.Validity) {
		return false
	}

	s := c.shard(e.hash)
	s.mu.Lock()
	old := s.peek(e.hash)
	if old != nil {
		e.used.Store(old.used.Load())
		c.unlink(s, old)
	}
	c.link(s, e, old != nil && old.protected)
	c.front.put(e)
	s.mu.Unlock()

	c.retire(old)
	c.trim()
	return true
}

// Repeats notes that key was wanted, and reports whether it was wanted lately
// too. What is cheap to make again need not be kept until it is.
func (c *Cache) Repeats(key Key) bool {
	hash := c.hash(key)
	slot, mark := &c.seenKeys[hash&uint64(len(c.seenKeys)-1)], uint32(hash>>32)|1
	held := slot.Load()
	// Two keys that took turns in one slot would keep each other out for ever.
	if held == 0 || held != mark && rand.IntN(2) == 0 {
		slot.Store(mark)
	}
	return held == mark
}

// retain takes a reference to every subject of v, unless one has changed.
func (c *Cache) retain(v *Validity) bool {
	if v.void {
		return false
	}
	for i, d := range v.dependencies {
		if d.changed() || !d.subject.retain() {
			c.release(v.dependencies[:i])
			return false
		}
		if !d.subject.kept.Load() {
			d.subject.kept.Store(true)
		}
	}
	return true
}

// Grow charges a stored entry for bytes that it has gained.
func (c *Cache) Grow(e *Entry, size int) {
	s := c.shard(e.hash)
	s.mu.Lock()
	if e.stored {
		e.cost += int64(size)
		c.charge(e, int64(size))
	}
	s.mu.Unlock()
	c.trim()
}

// Remove drops whatever is kept under key.
func (c *Cache) Remove(key Key) {
	hash := c.hash(key)
	s := c.shard(hash)
	s.mu.Lock()
	e := s.peek(hash)
	if e != nil {
		c.unlink(s, e)
	}
	s.mu.Unlock()
	c.retire(e)
}

func (c *Cache) clear(s *shard) {
	s.mu.Lock()
	all := append(s.probation.Values(), s.protected.Values()...)
	for _, e := range all {
		c.unlink(s, e)
	}
	s.mu.Unlock()
	for _, e := range all {
		c.retire(e)
	}
}

func (s *shard) list(protected bool) *simplelru.LRU[uint64, *Entry] {
	if protected {
		return s.protected
	}
	return s.probation
}

func (c *Cache) link(s *shard, e *Entry, protected bool) {
	e.stored, e.protected = true, protected
	s.list(protected).Add(e.hash, e)
	c.charge(e, e.cost)
	c.entries.Add(1)
}

func (c *Cache) unlink(s *shard, e *Entry) {
	e.stored = false
	s.list(e.protected).Remove(e.hash)
	c.front.remove(e)
	c.charge(e, -e.cost)
	c.entries.Add(-1)
}

func (c *Cache) charge(e *Entry, bytes int64) {
	c.used.Add(bytes)
	if !e.protected {
		c.probation.Add(bytes)
	}
}

func (c *Cache) retire(e *Entry) {
	if e != nil {
		c.release(e.Validity.dependencies)
	}
}

// trim takes the shards in turn until the budget is met.
func (c *Cache) trim() {
	for c.used.Load() > c.options.Size && c.entries.Load() > 0 {
		turn := c.hand.Add(1)
		if victim := c.age(&c.shards[turn%shardCount], turn); victim != nil {
			c.retire(victim)
			c.dropped.Add(1)
		}
	}
}

// age looks at one list's oldest entry, and spares it or unlinks and returns it.
func (c *Cache) age(s *shard, turn uint64) *Entry {
	s.mu.Lock()
	defer s.mu.Unlock()

	protectedIsFull := c.probation.Load() < c.options.Size/probationShare
	if protectedIsFull || turn%7 == 0 {
		if _, e, ok := s.protected.GetOldest(); ok {
			if !e.used.Swap(false) && (protectedIsFull || Now().mono-e.touched.Load() > int64(idleAfter)) {
				c.unlink(s, e)
				return e
			}
			s.protected.Get(e.hash)
			return nil
		}
	}

	_, e, ok := s.probation.GetOldest()
	if !ok {
		return nil
	}
	c.unlink(s, e)
	if !e.used.Swap(false) {
		return e
	}
	e.touched.CompareAndSwap(0, Now().mono)
	c.link(s, e, true)
	c.front.put(e)
	return nil
}
