package delivery

import (
	"time"

	"github.com/portico-bff/portico/internal/kafka/tail"
)

// fullBody ends a batch early, to stay under the 4 MiB that many servers accept.
const fullBody = 4_000_000

// step moves a subscriber forward in a partition: past an event, a gap, or
// records that it does not want.
type step struct {
	partition int
	to        tail.Place
	event     []byte
	gap       bool
	at        time.Time // when the event was published
}

func (s step) isSkip() bool { return s.event == nil && !s.gap }

// batch is one request, and the steps that its acknowledgement completes.
type batch struct {
	body  []byte
	gap   bool
	steps []step
}

// queue holds steps in the order they were read, until their batch is due.
type queue struct {
	max     int
	timeout time.Duration

	steps               []step
	events, bytes, gaps int
	// lastSkip holds, by partition, the index in steps of a skip that nothing follows there.
	lastSkip map[int]int
}

func (q *queue) add(s step) {
	// One skip stands for a run of them, so that a long timeout on a busy log costs no memory.
	if i, ok := q.lastSkip[s.partition]; ok && s.isSkip() {
		q.steps[i] = s
		return
	}
	delete(q.lastSkip, s.partition)
	if s.isSkip() {
		if q.lastSkip == nil {
			q.lastSkip = map[int]int{}
		}
		q.lastSkip[s.partition] = len(q.steps)
	}
	q.steps = append(q.steps, s)
	q.count(s, 1)
}

func (q *queue) count(s step, sign int) {
	q.bytes += sign * len(s.event)
	if s.event != nil {
		q.events += sign
	}
	if s.gap {
		q.gaps += sign
	}
}

func (q *queue) isEmpty() bool { return len(q.steps) == 0 }

func (q *queue) isFull() bool { return q.events >= q.max || q.bytes >= fullBody || q.gaps > 0 }

// deadline is when the first event has waited long enough. Call takeSkipped first.
func (q *queue) deadline() time.Time { return q.steps[0].at.Add(q.timeout) }

// takeSkipped removes the leading steps that need no delivery.
func (q *queue) takeSkipped() []step {
	n := 0
	for n < len(q.steps) && q.steps[n].isSkip() {
		n++
	}
	return q.take(n)
}

func (q *queue) takeBatch() batch {
	b := batch{body: []byte("[")}
	n := 0
	for events := 0; n < len(q.steps) && events < q.max && len(b.body) < fullBody; n++ {
		s := q.steps[n]
		b.gap = b.gap || s.gap
		if s.event == nil {
			continue
		}
		if events++; events > 1 {
			b.body = append(b.body, ',')
		}
		b.body = append(b.body, s.event...)
	}
	b.body, b.steps = append(b.body, ']'), q.take(n)
	return b
}

func (q *queue) take(n int) []step {
	if n == 0 {
		return nil
	}
	taken := q.steps[:n:n]
	for _, s := range taken {
		q.count(s, -1)
	}
	q.steps = q.steps[n:]
	clear(q.lastSkip)
	return taken
}
