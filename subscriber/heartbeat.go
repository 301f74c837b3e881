package subscriber

import (
	"fmt"
	"time"
)

// liveness follows whether a topic's producer is running. Reading to the end of a
// topic proves nothing while its connector is stopped.
type liveness struct {
	// maxSilence is how long the topic may be silent. Zero: any time.
	maxSilence, maxLag time.Duration
	// last is when the last record was written, or when reading began.
	last time.Time
	// readTo is a time before which every record has been read.
	readTo time.Time
	// lapsed is set while the silence is longer than maxSilence.
	lapsed bool
}

// beat notes a record. Its producer's clock may be wrong, so its time is kept
// within what is known: after the last proof, and before now.
func (t *topic) beat(written time.Time) {
	if t.liveness.maxSilence == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	age := min(max(now.Sub(written), 0), now.Sub(t.liveness.readTo))
	if at := now.Add(-age); at.After(t.liveness.last) {
		// A silence can begin and end while Kafka is out of reach.
		t.liveness.lapsed = t.liveness.lapsed || at.Sub(t.liveness.last) > t.liveness.maxSilence
		t.liveness.last = at
	}
}

// restart counts as a beat, since nothing fetched earlier is trusted.
func (t *topic) restart() {
	t.mu.Lock()
	t.liveness.last, t.liveness.readTo = time.Now(), time.Now()
	t.mu.Unlock()
	t.evictor.Restart(t.name)
}

// confirm passes on a proof, cut short so that the lease ends when the silence grows too long.
func (t *topic) confirm(asOf time.Time) {
	if t.liveness.maxSilence == 0 {
		t.evictor.Confirm(t.name, asOf)
		return
	}
	t.mu.Lock()
	p := &t.liveness
	deadline, wasLapsed := p.last.Add(p.maxSilence), p.lapsed
	lapsed := time.Now().After(deadline)
	p.readTo, p.lapsed = asOf, lapsed
	t.mu.Unlock()

	switch {
	case lapsed && !wasLapsed:
		t.logger.Warn("a topic is silent, so the upstreams that depend on it have no lease; check its producer", "heartbeat", p.maxSilence)
	case wasLapsed && !lapsed:
		// A connector beats again before it has sent all that changed meanwhile.
		t.evictor.Restart(t.name)
		t.logger.Info("a silent topic has records again")
	}
	if limit := deadline.Add(-p.maxLag); limit.Before(asOf) {
		asOf = limit
	}
	t.evictor.Confirm(t.name, asOf)
}

func (p *liveness) problem(topic string) string {
	if silent := time.Since(p.last); p.maxSilence > 0 && !p.last.IsZero() && silent > p.maxSilence {
		return fmt.Sprintf("topic %q has been silent for longer than its heartbeat of %s: check its producer, such as Kafka Connect", topic, p.maxSilence)
	}
	return ""
}
