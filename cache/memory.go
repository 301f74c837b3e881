package cache

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// HoldMemory keeps the whole process near a cache of this size until ctx ends.
// Left alone, the collector would let the heap reach twice what is live. It
// does nothing if the operator has set GOGC or GOMEMLIMIT.
func HoldMemory(ctx context.Context, size int64) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	// Far below the limit, collect seldom.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))

	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		// The limit yields to what is really in use, such as many open streams;
		// a fixed one would have the collector run without pause.
		metrics.Read(samples)
		inUse := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
		debug.SetMemoryLimit(max(size*27/20, inUse*5/4) + 30<<20)
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}
