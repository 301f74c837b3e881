package cache

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func prefixed(prefix string) Scope {
	return Scope{Name: prefix, Narrow: true, Covers: func(name string) bool { return strings.HasPrefix(name, prefix) }}
}

func TestAPageNeedsTheLeaseOfEachPart(t *testing.T) {
	const maxLag = time.Minute
	c := New(Options{Size: 1 << 20, MaxLag: maxLag})
	leases := []*Lease{c.NewLease(), c.NewLease(), c.NewLease()}
	from := func(i int) *note {
		w := c.Watch(Source{Lease: leases[i]}, strconv.Itoa(i))
		t.Cleanup(w.Close)
		return &note{Entry: Entry{Validity: w.Validity}}
	}
	parts := []*note{from(0), from(1), from(2)}
	later := time.Now()
	for lapsed := range leases {
		later = later.Add(10 * maxLag)
		page, _ := compose(c, "page", parts...)
		for i, lease := range leases {
			if i != lapsed {
				lease.Confirm(later)
			}
			if got := c.Fresh(&parts[i].Entry, At(later)); got != (i != lapsed) {
				t.Errorf("with lease %d lapsed, part %d is fresh: %v", lapsed, i, got)
			}
		}
		if c.Fresh(&page.Entry, At(later)) {
			t.Errorf("the page holds without lease %d", lapsed)
		}
		if leases[lapsed].Confirm(later); !c.Fresh(&page.Entry, At(later)) {
			t.Errorf("the page does not hold once lease %d is back", lapsed)
		}
	}

	// One source's gap does not count against the older parts from the others.
	time.Sleep(time.Millisecond)
	leases[1].Restart()
	old, _ := compose(c, "old", parts...)
	rebuilt, _ := compose(c, "rebuilt", parts[0], from(1), parts[2])
	if leases[1].Confirm(later); c.Fresh(&old.Entry, At(later)) || !c.Fresh(&rebuilt.Entry, At(later)) {
		t.Error("after a gap, only the page with the refetched part may hold")
	}
}

func TestAFloodOfDoubtsOutdatesOnceInEachMaxLag(t *testing.T) {
	const maxLag = time.Minute
	c := New(Options{Size: 1 << 20, MaxLag: maxLag, Local: true})
	page, _ := compose(c, "page", fetch(c, "a/1", 1))
	other := fetch(c, "b/1", 1)
	if c.Doubt(prefixed("a/")); c.Fresh(&page.Entry, Now()) {
		t.Fatal("the first doubt did not act at once")
	}
	refetched := fetch(c, "a/1", 1)
	for range 1000 {
		c.Doubt(prefixed("a/"))
	}
	if !c.Fresh(&refetched.Entry, Now()) {
		t.Error("repeats were not merged")
	}
	later := Now().Add(maxLag)
	if c.Fresh(&refetched.Entry, later) {
		t.Error("a copy from before a repeat outlived max_lag")
	}
	if !c.Fresh(&fetch(c, "a/1", 1).Entry, later) || !c.Fresh(&other.Entry, later) {
		t.Error("a later copy, or one outside the scope, was outdated")
	}
}

func TestADoubtReachesFetchesInFlightAndThoseThatFollow(t *testing.T) {
	c := local(1 << 20)
	inFlight := c.Watch(Source{}, "b/1")
	defer inFlight.Close()
	c.Doubt(prefixed("a/"))
	if inFlight.Add("a/1"); !inFlight.Overtaken {
		t.Error("a subject that the answer revealed missed the doubt")
	}
	for name, settles := range map[string]bool{"a/never-cached": true, "b/2": false} {
		w := c.Watch(Source{Settle: time.Hour}, name)
		if w.Close(); w.Settled.IsZero() == settles {
			t.Errorf("%s settles: %v", name, !settles)
		}
	}
}

func TestTooManyNarrowDoubtsAreRefused(t *testing.T) {
	c := New(Options{Size: 1 << 20, MaxLag: time.Hour})
	for i := range maxNarrowDoubts + 1 {
		if accepted := c.Doubt(prefixed(strconv.Itoa(i))); accepted != (i < maxNarrowDoubts) {
			t.Errorf("doubt %d accepted: %v", i, accepted)
		}
	}
	if !c.Doubt(prefixed("0")) || !c.Doubt(Scope{Name: "wide"}) {
		t.Error("a repeat or a wide scope was refused")
	}
}

func TestPausesGrowWhileAChangeDoesNotShow(t *testing.T) {
	c := local(1 << 20)
	for age, want := range map[time.Duration]time.Duration{time.Minute: 2 * time.Minute, 9 * time.Minute: 18 * time.Minute, 50 * time.Minute: 10 * time.Minute} {
		c.Evict(age.String(), false, Now().Add(-age))
		w := c.Watch(Source{Settle: time.Hour}, age.String())
		awaited := w.AwaitChange()
		if w.Close(); !awaited || w.Expires().Since(w.Sent).Round(time.Minute) != want {
			t.Errorf("%v after the event the pause is %v, want %v", age, w.Expires().Since(w.Sent), want)
		}
	}
}
