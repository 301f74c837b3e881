package cache

import (
	"flag"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type note struct {
	Entry
	text string
}

var noteSpace = NewSpace()

func key(name string) Key { return Key{noteSpace, name} }

func local(size int64) *Cache { return New(Options{Size: size, MaxLag: time.Second, Local: true}) }

// fetch stores a value as if it had just come from a notified source.
func fetch(c *Cache, name string, size int) *note { return fetchUnder(c.NewLease(), name, size) }

func fetchUnder(lease *Lease, name string, size int) *note {
	c := lease.cache
	w := c.Watch(Source{Lease: lease}, name)
	defer w.Close()
	n := &note{text: name}
	n.Validity = w.Validity
	c.Put(key(name), n, size)
	return n
}

// compose stores a value built from others.
func compose(c *Cache, name string, parts ...*note) (*note, bool) {
	n := &note{text: name}
	for _, part := range parts {
		n.Validity.Include(&part.Validity)
	}
	return n, c.Put(key(name), n, 100)
}

func fresh(c *Cache, name string) bool {
	n, ok := Get[*note](c, key(name))
	return ok && c.Fresh(&n.Entry, Now())
}

func TestAPageHearsOfAChangeAfterItsPartWasDropped(t *testing.T) {
	c := local(1 << 20)
	compose(c, "page", fetch(c, "a", 100), fetch(c, "b", 100))
	c.Remove(key("a"))
	if !fresh(c, "page") {
		t.Fatal("dropping a part outdated the page")
	}
	c.Evict("a", false, Now())
	if fresh(c, "page") || !fresh(c, "b") {
		t.Fatal("evicting a must outdate the page and leave b")
	}
}

func TestNothingIsBuiltOnAPartThatCanNoLongerHear(t *testing.T) {
	c := local(1 << 20)
	a := fetch(c, "a", 100)
	c.Remove(key("a"))
	c.Evict("a", false, Now())
	if _, stored := compose(c, "page", a); stored || c.Fresh(&a.Entry, Now()) {
		t.Fatal("a dropped part missed an eviction and was still trusted")
	}
}

func TestALateSubjectNoticesAnEvictionSinceTheFetchWasSent(t *testing.T) {
	c := local(1 << 20)
	w := c.Watch(Source{}, "a")
	defer w.Close()
	w.Add("quiet group")
	if w.Overtaken {
		t.Fatal("overtaken with no eviction")
	}
	c.Evict("group", false, Now())
	if w.Add("group"); !w.Overtaken || !w.Revoked() {
		t.Fatal("the eviction of a subject that nobody watched yet was lost")
	}
}

func TestLease(t *testing.T) {
	const maxLag = time.Minute
	c := New(Options{Size: 1 << 20, MaxLag: maxLag})
	lease := c.NewLease()
	before := fetchUnder(lease, "before", 1)
	time.Sleep(time.Millisecond)
	lease.Restart()
	after := fetchUnder(lease, "after", 1)
	start := time.Now()
	expect := func(n *note, at time.Duration, want bool, why string) {
		t.Helper()
		if c.Fresh(&n.Entry, At(start.Add(at))) != want {
			t.Errorf("%s at %v: fresh is not %v: %s", n.text, at, want, why)
		}
	}
	expect(after, maxLag/2, true, "its own fetch vouches for max_lag")
	expect(after, maxLag, false, "there is no proof yet")

	lease.Confirm(start.Add(10 * maxLag))
	expect(after, 10*maxLag+maxLag/2, true, "the proof is young")
	expect(before, 10*maxLag, false, "it was fetched before the offsets were learnt")
	expect(after, 11*maxLag, false, "the proof is max_lag old")

	lease.Confirm(start.Add(20 * maxLag))
	lease.Confirm(start.Add(5 * maxLag))
	expect(after, 20*maxLag, true, "catching up restores it, and an older proof changes nothing")

	suspended := At(start.Add(20 * maxLag))
	suspended.wall += int64(maxLag)
	if c.Fresh(&after.Entry, suspended) {
		t.Error("the monotonic clock stood still and the lease outlived max_lag")
	}
	lease.Restart()
	lease.Confirm(start.Add(30 * maxLag))
	expect(after, 30*maxLag, false, "a gap ends the cover of all earlier fetches")
}

func TestSettle(t *testing.T) {
	const settle = time.Hour
	c := local(1 << 20)
	lease := c.NewLease()
	lease.current.Store(&proof{since: Now().Add(-2 * settle)})
	expiry := func(name string) time.Duration {
		w := c.Watch(Source{Lease: lease, Settle: settle}, name)
		defer w.Close()
		if w.Expires().IsZero() {
			return 0
		}
		return w.Expires().Since(w.Sent).Round(time.Minute)
	}
	c.Evict("uncached", false, Now().Add(-settle/4))
	c.Evict("long ago", false, Now().Add(-settle))
	if got := []time.Duration{expiry("uncached"), expiry("long ago"), expiry("never")}; fmt.Sprint(got) != "[45m0s 0s 0s]" {
		t.Errorf("expiries are %v", got)
	}
	lease.Restart()
	if got := expiry("never"); got != settle {
		t.Errorf("after a restart any change may be settling, but the expiry is %v", got)
	}
}

func TestAStormOfEvictionsKeepsTwoFetchesInFlight(t *testing.T) {
	c := local(1 << 20)
	fills := NewFills[int](c)
	join := func() (*Fill[int], bool) { return fills.Join(key("a"), Now(), func() bool { return false }) }

	var begun []*Fill[int]
	for range 2 {
		fill, lead := join()
		if !lead {
			t.Fatal("joined a revoked fetch")
		}
		fill.AwaitTurn()
		defer fill.Begin(Source{}, "a").Close()
		if same, lead := join(); lead || same != fill {
			t.Fatal("did not join a fetch that still holds")
		}
		begun = append(begun, fill)
		c.Evict("a", false, Now())
	}
	third, _ := join()
	for range 100 {
		c.Evict("a", false, Now())
		if same, lead := join(); lead || same != third {
			t.Fatal("an unsent fetch was not shared")
		}
	}
	select {
	case <-third.turn:
		t.Fatal("a third fetch may start while two are in flight")
	default:
	}
	if !begun[0].Superseded() {
		t.Error("the first fetch could overwrite a later one")
	}
	begun[0].Finish(1)
	third.AwaitTurn()
}

func TestAFloodOfOneOffKeysLeavesTheHotSet(t *testing.T) {
	c := local(4 << 20)
	const hot = 1000
	for i := range hot {
		fetch(c, "hot"+strconv.Itoa(i), 1000)
		fresh(c, "hot"+strconv.Itoa(i))
	}
	for i := range 100_000 {
		fetch(c, "once"+strconv.Itoa(i), 1000)
	}
	for i := range hot {
		if !fresh(c, "hot"+strconv.Itoa(i)) {
			t.Fatalf("hot entry %d was pushed out", i)
		}
	}
}

func TestANewHotSetReplacesAnOldOne(t *testing.T) {
	c := local(4 << 20)
	for _, prefix := range []string{"old", "new"} {
		for i := range 2000 {
			fetch(c, prefix+strconv.Itoa(i), 1000)
			fresh(c, prefix+strconv.Itoa(i))
		}
	}
	kept := 0
	for i := range 2000 {
		if fresh(c, "new"+strconv.Itoa(i)) {
			kept++
		}
	}
	if kept < 1800 {
		t.Errorf("only %d of the 2000 newer entries are kept", kept)
	}
}

// The budget would mean little if the overheads were guesses.
func TestTheBudgetCoversTheRealHeap(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const size = 16 << 20
	before := heap()
	c := local(size)
	for i := range 200_000 {
		fetch(c, "/products/"+strconv.Itoa(i), 16)
	}
	if taken := heap() - before; taken > size*11/10 || taken < size/2 {
		t.Errorf("a full cache of %d bytes takes %d", size, taken)
	}
	runtime.KeepAlive(c)
}

// Whatever the order of fetches, evictions and drops: nothing fresh is older
// than its source, the budget holds, and nothing leaks.
func TestAgainstAModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	rapid.Check(t, func(t *rapid.T) {
		c := local(64 << 10)
		empty := c.Stats().Used
		names := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"})
		versions := map[string]int{}
		seen := map[*note]map[string]int{}
		type flight struct {
			name    string
			version int
			watch   *Watch
		}
		var flights []flight
		var all []*note

		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				name := names.Draw(t, "name")
				flights = append(flights, flight{name, versions[name], c.Watch(Source{Lease: c.NewLease()}, name)})
			},
			"answer": func(t *rapid.T) {
				if len(flights) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(flights)-1).Draw(t, "flight")
				f, n := flights[i], &note{}
				flights = append(flights[:i], flights[i+1:]...)
				n.Validity, seen[n], all = f.watch.Validity, map[string]int{f.name: f.version}, append(all, n)
				c.Put(key(f.name), n, rapid.IntRange(0, 20<<10).Draw(t, "size"))
				f.watch.Close()
			},
			"compose": func(t *rapid.T) {
				if len(all) == 0 {
					t.Skip()
				}
				parts := rapid.SliceOfN(rapid.SampledFrom(all), 1, 3).Draw(t, "parts")
				page, _ := compose(c, "page "+names.Draw(t, "name"), parts...)
				seen[page] = map[string]int{}
				for _, part := range parts {
					for name, version := range seen[part] {
						if old, ok := seen[page][name]; !ok || version < old {
							seen[page][name] = version
						}
					}
				}
			},
			"change": func(t *rapid.T) {
				name := names.Draw(t, "name")
				versions[name]++
				c.Evict(name, false, Now())
			},
			"drop": func(t *rapid.T) { c.Remove(key(names.Draw(t, "name"))) },
			"": func(t *rapid.T) {
				for n, built := range seen {
					for name, version := range built {
						if version != versions[name] && c.Fresh(&n.Entry, Now()) {
							t.Fatalf("version %d of %s is fresh at %d", version, name, versions[name])
						}
					}
				}
				if s := c.Stats(); s.Used > s.Size+6*(subjectOverhead+1) {
					t.Fatalf("%d bytes used of %d", s.Used, s.Size)
				}
			},
		})
		for _, f := range flights {
			f.watch.Close()
		}
		if c.Purge(); c.Stats().Used != empty || c.Stats().Entries != 0 || c.probation.Load() != 0 {
			t.Fatalf("after a purge: %+v, %d when new", c.Stats(), empty)
		}
	})
}

func TestConcurrentUseLeaksNothing(t *testing.T) {
	c := local(256 << 10)
	empty := c.Stats().Used
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := range 5000 {
				name := strconv.Itoa((i*7 + worker) % 300)
				page, _ := compose(c, "page"+name, fetch(c, name, 900))
				c.Grow(&page.Entry, 50)
				if c.Evict(name, false, Now()); c.Fresh(&page.Entry, Now()) {
					t.Error("a page is fresh after its part's eviction returned")
				}
				fresh(c, strconv.Itoa(i%300))
			}
		})
	}
	workers.Wait()
	if c.Purge(); c.Stats().Used != empty {
		t.Errorf("%d bytes are still charged", c.Stats().Used-empty)
	}
}

// BenchmarkReplace compares a usual cache with a very large one, each full, so
// that every new entry pushes an old one out.
func BenchmarkReplace(b *testing.B) {
	for _, entries := range []int{20_000, 1_000_000} {
		const size = 100
		c, next := local(int64(entries)*(size+entryOverhead+subjectOverhead+80)), 0
		add := func() {
			fetch(c, "products.example.com/products/"+strconv.Itoa(next), size)
			next++
		}
		for c.Stats().Dropped == 0 {
			add()
		}
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			for b.Loop() {
				add()
			}
		})
	}
}
