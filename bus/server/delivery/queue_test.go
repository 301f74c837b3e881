package delivery

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

// However reading and sending interleave, no checkpoint passes an event or a gap
// that has not been sent, and in the end each is at the end of its partition.
func TestProgressNeverPassesWhatIsUnsent(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		q, p := queue{max: 1 + random.IntN(5)}, progress{checkpoints: map[int]checkpoint{}}
		var ends [3]int64
		unsent := map[[2]int64]bool{} // by partition and offset
		send := func() {
			if p.pass(q.takeSkipped()); q.isEmpty() {
				return
			}
			b := q.takeBatch()
			var events [][2]int64
			if err := json.Unmarshal(b.body, &events); err != nil || len(events) > q.max || len(events) == 0 && !b.gap {
				t.Fatalf("seed %d: sent %s (%v)", seed, b.body, err)
			}
			for _, e := range events {
				delete(unsent, e)
			}
			for _, s := range b.steps {
				if s.gap && b.gap {
					delete(unsent, [2]int64{int64(s.partition), s.to.Next - 1})
				}
			}
			p.pass(b.steps)
			for e := range unsent {
				if p.checkpoints[int(e[0])].Next > e[1] {
					t.Fatalf("seed %d: passed %v", seed, e)
				}
			}
		}
		for range 100 {
			partition := random.IntN(len(ends))
			id := [2]int64{int64(partition), ends[partition]}
			ends[partition]++
			s := step{partition: partition, to: tail.Place{Next: ends[partition]}}
			switch kind := random.IntN(10); {
			case kind < 4:
				s.event, unsent[id] = fmt.Appendf(nil, "[%d,%d]", id[0], id[1]), true
			case kind == 4:
				s.gap, unsent[id] = true, true
			}
			if q.add(s); random.IntN(6) == 0 {
				send()
			}
		}
		for !q.isEmpty() {
			send()
		}
		for partition, end := range ends {
			if p.checkpoints[partition].Next != end || len(unsent) > 0 || q.isFull() {
				t.Fatalf("seed %d: ended at %v, want %v; unsent: %v", seed, p.checkpoints, ends, unsent)
			}
		}
	}
}

func TestProgressFormat1(t *testing.T) {
	s := checkpoint{tail.Place{Log: "0f", Next: 9}, 7, 1}
	golden := group.Progress{Next: 9, Note: `{"v":1,"log":"0f","sent":7,"gaps":1}`}
	if s.stored() != golden || checkpointOf(golden, "other") != s {
		t.Errorf("wrote %+v and read %+v", s.stored(), checkpointOf(golden, "other"))
	}
	if isNewer(golden) || !isNewer(group.Progress{Note: `{"log":7,"v":2}`}) {
		t.Error("a later format is not told from this one")
	}
	if got := checkpointOf(group.Progress{Next: 3}, "0f"); got.Place != (tail.Place{Log: "0f", Next: 3}) {
		t.Errorf("an offset set by an operator reads as %+v", got)
	}
}
