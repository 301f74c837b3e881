package tail

import (
	"cmp"
	"fmt"
	"time"
)

// Status is a Reader's state at one moment.
type Status struct {
	// Problem is that of the first topic that has one, and ConfirmedAt the oldest of all.
	Problem     string
	ConfirmedAt time.Time
	// Topics are sorted by name.
	Topics     []TopicStatus
	Partitions int
	// Lag counts the offsets known to be unread.
	Lag int64
	// Gaps counts the times that records were lost before they were read.
	Gaps uint64
}

// TopicStatus is the state of one topic.
type TopicStatus struct {
	Name string
	// Problem says, in an operator's words, why there is no proof younger than
	// MaxLag. It is empty if there is one.
	Problem string
	// ConfirmedAt is the last time given to Confirm; zero after a gap.
	ConfirmedAt time.Time
	// Missing is set while the broker says that the topic does not exist.
	Missing bool

	faulty bool // Problem is a failure, and not just a backlog
}

// Status may be called at any time, from any goroutine.
func (r *Reader) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{Gaps: r.gaps}
	for i, t := range r.topics {
		var blocked *partition
		var lag int64
		fault := cmp.Or(r.fault, t.fault)
		for p := range r.partitions(t) {
			s.Partitions++
			lag += max(p.watermark-p.Next, 0)
			if fault = cmp.Or(fault, p.fault); p.Next >= p.stable && p.stable < p.watermark {
				blocked = p
			}
		}
		topic := TopicStatus{Name: t.name, ConfirmedAt: t.confirmed, Missing: t.missing}
		// The monotonic clock stands still while a machine is suspended.
		switch age := max(time.Since(t.confirmed), time.Since(t.confirmed.Round(0))); {
		case age < r.opts.MaxLag:
		case fault != nil:
			topic.Problem, topic.faulty = fault.Error(), true
		case blocked != nil:
			topic.Problem = fmt.Sprintf("%s is held back by a producer's open transaction", blocked)
		case lag > 0:
			topic.Problem = fmt.Sprintf("catching up with Kafka: %d records behind", lag)
		default:
			topic.Problem = "waiting for Kafka to reply"
		}
		if i == 0 || t.confirmed.Before(s.ConfirmedAt) {
			s.ConfirmedAt = t.confirmed
		}
		s.Topics, s.Problem, s.Lag = append(s.Topics, topic), cmp.Or(s.Problem, topic.Problem), s.Lag+lag
	}
	return s
}

// report keeps a step's outcome for Status, logs the proofs lost and regained,
// and changes broker if the one asked may be out of date.
func (r *Reader) report(err error) {
	throttled := r.metadataClient.throttled()
	r.mu.Lock()
	r.fault = cmp.Or(err, throttled)
	r.mu.Unlock()

	var regained []string
	lost := map[string][]string{} // by problem, so that an outage is one line
	for i, s := range r.Status().Topics {
		t := r.topics[i]
		// A feed is behind whenever its receiver is slow, which is no fault of Kafka's.
		expected := !s.faulty && (s.ConfirmedAt.IsZero() || r.feed != nil)
		switch {
		case s.Problem == "" && !t.warnedAt.IsZero():
			t.warnedAt, regained = time.Time{}, append(regained, t.name)
		case s.Problem != "" && !expected && time.Since(t.warnedAt) > remindEvery:
			t.warnedAt, lost[s.Problem] = time.Now(), append(lost[s.Problem], t.name)
		}
		patience := retries.Longest
		if t.id == "" && s.Missing {
			patience = remindEvery // a table can stay empty for months
		}
		if s.faulty && throttled == nil && time.Since(r.metadataClient.dialledAt) > patience {
			r.metadataClient.hangUp()
		}
	}
	if regained != nil {
		r.opts.Logger.Info("caught up with Kafka", "topics", regained)
	}
	for problem, topics := range lost {
		r.opts.Logger.Warn("not caught up with Kafka", "topics", topics, "problem", problem)
	}
}
