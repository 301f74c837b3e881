package facade_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestWhatNarrowedPagesHoldIsInTheBudget(t *testing.T) {
	const budget = 4 << 20
	origin, p := stage(t, "cache: {size: 4MiB}\n"+apiConfig(notified, item, "GET /q: {get: 'api:/p/1', fields: {x: {follow: x}}}"))
	origin.JSON("/p/1", `{"x": "/p/2"}`)
	origin.JSON("/p/2", `{}`)
	var own, linked strings.Builder
	for i := range 300 {
		fmt.Fprintf(&own, ",%d", i)
		fmt.Fprintf(&linked, ",x.%d", i)
	}
	ask := func(path, names string, from, times int) {
		for i := from; i < from+300; i++ {
			for range times {
				p.Get(fmt.Sprintf("%s?fields=x.n%d%s", path, i, names)).Is(200)
			}
		}
	}
	// Asked for twice, a page is kept; asked for once, only its projections are.
	for _, c := range []struct {
		path, names string
		times       int
	}{{"/p/1", own.String(), 2}, {"/q", linked.String(), 1}} {
		// An endpoint remembers a fixed number of narrowings besides.
		ask(c.path, c.names, 0, c.times)
		p.Do(t.Context(), "POST", p.AdminURL+"/purge", "", "Content-Type: application/json").Is(204)
		before := liveHeap()
		ask(c.path, c.names, 1000, c.times)
		if grown := liveHeap() - before; grown > 2*budget {
			t.Errorf("%s: the heap grew by %d MiB beside a cache of 4", c.path, grown>>20)
		}
	}
}
