package writes

// A job is run by whichever replica holds its partition, from the ledger alone.
// An attempt goes: record a Begin; check that this Begin is the one that counted;
// send, no later than its Until; record an End. So:
//
//   - two replicas that both think the job is theirs never make the same attempt;
//   - an attempt that outlives a rebalance still records its End, and the new
//     holder waits for that;
//   - if no End has come by Until, its sender is dead and the outcome is unknown.

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/seal"
	"github.com/portico-bff/portico/upstreams"
)

// beginSlack is the time that an attempt has to record its Begin.
const beginSlack = time.Second

// submission is an entry, opened. Its jobs share it and do not change it.
type submission struct {
	work
	items [][]byte
	// turns has a lock for each step's upstream. A job holds it while it waits for one of
	// stepSlots, so a submission has one place in that queue however many jobs it has.
	turns map[string]chan struct{}
}

// runner runs one job.
type runner struct {
	*Service
	entry *ledger.Entry
	head  head
	index int
	// held ends when the job passes to another replica, or expires.
	held context.Context
}

// startJobs starts on an entry's jobs. Each has a goroutine, so none waits for another.
func (s *Service) startJobs(held context.Context, e *ledger.Entry) {
	s.start(func() {
		held, cancel := context.WithDeadline(held, e.Expires.Time())
		defer cancel()
		var h head
		var opened *submission
		if !s.untilReadable(held, func(ring seal.Ring) (err error) {
			h, opened, err = open(ring, e)
			return err
		}) {
			return
		}
		var jobs sync.WaitGroup
		for index := range e.Jobs {
			r, todo := &runner{s, e, h, index, held}, opened
			if history := e.Job(index); history.Final == "" || history.Undelivered {
				jobs.Go(func() {
					ended := r.run(todo)
					if todo = nil; ended { // a callback may take hours, and needs no body
						r.callBack()
					}
				})
			}
		}
		opened = nil
		jobs.Wait()
	})
}

// open returns no submission if all of the entry's jobs have ended.
func open(ring seal.Ring, e *ledger.Entry) (head, *submission, error) {
	h, _, err := unpack[head](ring, headPlace(e.Slot, e.Claim), e.Head)
	sealed := e.Work()
	if err != nil || sealed == nil {
		return h, nil, err
	}
	todo, body, err := unpackWork(ring, e.Slot, e.Claim, sealed)
	if err != nil {
		return h, nil, err
	}
	items, err := todo.Plan.Items(body, math.MaxInt)
	if err == nil && len(items) != e.Jobs {
		err = fmt.Errorf("a submission of %d jobs has %d items", e.Jobs, len(items))
	}
	turns := map[string]chan struct{}{}
	for _, step := range todo.Plan.Steps {
		turns[step.Upstream] = make(chan struct{}, 1)
	}
	return h, &submission{todo, items, turns}, err
}

// untilReadable tries again, since a reload may bring the secret that is missing.
func (s *Service) untilReadable(ctx context.Context, read func(seal.Ring) error) bool {
	for {
		err := read(s.current.Load().ring)
		if err == nil {
			return true
		}
		s.unreadable(err)
		if !pause.For(ctx, 2*retryPause) {
			return false
		}
	}
}

// run reports whether the job has ended. If not, it is no longer this replica's.
func (r *runner) run(todo *submission) bool {
	for r.held.Err() == nil {
		changed := r.entry.Changed(r.index)
		history := r.entry.Job(r.index)
		switch last := history.Last(); {
		case history.Final != "":
			return true
		case last != nil && last.Ended == 0:
			r.awaitEnd(todo, history, changed)
		case last != nil && time.Now().Before(last.RetryAt.Time()):
			pause.Until(r.held, changed, time.Until(last.RetryAt.Time()))
		default:
			r.attempt(todo, history)
		}
	}
	return false
}

// attempt makes one try at the next step. Once begun, it outlasts a rebalance.
func (r *runner) attempt(todo *submission, history ledger.Job) {
	p, ok := r.prepare(todo, history)
	if !ok {
		return
	}
	if upstream := p.write.Target.Upstream; upstream != nil {
		slots := p.stepSlots[upstream.Name]
		if !r.enter(todo.turns[p.step.Upstream], slots) {
			return
		}
		defer func() { <-slots }()
		// The wait may have been long.
		if r.held.Err() != nil || p.Setup != r.current.Load() {
			return
		}
	}

	now, number := time.Now(), len(history.Attempts)
	begin := ledger.Record{
		Kind: ledger.Begin, Claim: r.entry.Claim, Job: r.index, Attempt: number, Step: nextStep(history), By: rand.Text(),
		At: ledger.At(now), Until: ledger.At(now.Add(beginSlack + p.step.Timeout())),
	}
	r.sending.Store(begin.By, begin.Until.Time())
	defer r.sending.Delete(begin.By)
	if !r.record(r.entry.Slot, r.entry.Expires, begin) {
		return
	}
	history = r.entry.Job(r.index)
	if len(history.Attempts) != number+1 || history.Last().By != begin.By || history.Last().Ended != 0 {
		return
	}

	outcome := p.failure
	switch {
	case p.write.Target.Upstream == nil:
	case time.Until(begin.Until.Time()) < p.step.Timeout()/2:
		outcome = result{Response: unavailable("Kafka was too slow to record the attempt in time."), outcome: ledger.Unsent}
	default:
		sending, cancel := context.WithDeadline(r.life, begin.Until.Time())
		outcome = p.forward(upstreams.WithRequestID(sending, "job-"+r.entry.Claim+"-"+strconv.Itoa(r.index)), p.step, p.write)
		cancel()
	}
	r.endAttempt(todo, history, p, outcome)
}

// enter waits for its turn and then for a free slot, unless the job moves to another replica.
func (r *runner) enter(turn, slots chan struct{}) bool {
	take := func(places chan struct{}) bool {
		select {
		case places <- struct{}{}:
			return true
		case <-r.held.Done():
			return false
		}
	}
	if !take(turn) {
		return false
	}
	defer func() { <-turn }()
	return take(slots)
}

// awaitEnd waits for the End of an attempt that another runner began, and writes
// that End itself if none can be coming.
func (r *runner) awaitEnd(todo *submission, history ledger.Job, changed <-chan struct{}) {
	last := history.Last()
	// Even an overdue sender gets its grace, since Kafka may only just have come back.
	pause.Until(r.held, changed, max(time.Until(last.Until.Time()), 0)+recordGrace)
	// In this order, since a sender records its End before it leaves sending.
	if _, alive := r.sending.Load(last.By); alive || r.held.Err() != nil || r.entry.Job(r.index).Attempts[len(history.Attempts)-1].Ended != 0 {
		return
	}
	p, ok := r.prepare(todo, history)
	if !ok {
		return
	}
	lost := result{Response: problem(http.StatusBadGateway, "The replica that was sending this step stopped.").inDoubt(), outcome: ledger.Unknown}
	if p.write.Target.Upstream != nil {
		lost.changes = p.changes(p.write, upstreams.Answer{Target: p.write.Target}, false)
	}
	r.endAttempt(todo, history, p, lost)
}

func wasSent(a ledger.Attempt) bool { return a.Ended != 0 && a.Outcome != ledger.Unsent }

// endAttempt announces and records the end of the history's last attempt.
func (r *runner) endAttempt(todo *submission, history ledger.Job, p prepared, outcome result) {
	r.outbox.add(outcome.changes)()
	now := time.Now()
	end := ledger.Record{
		Kind: ledger.End, Claim: r.entry.Claim, Job: r.index, Attempt: len(history.Attempts) - 1, At: ledger.At(now),
		Ending: judge(&todo.work, history, outcome, now), Changes: outcome.changes,
	}
	answer := outcome.Response
	switch {
	case end.Final == ledger.Succeeded:
		answer = p.shaped(r.head.Endpoint, todo.Captured, append(p.earlier, answer)[todo.Plan.Result], p.resultTarget(&todo.Plan))
	case end.Final == ledger.Unknown && outcome.outcome != ledger.Unknown:
		answer = answer.inDoubt()
	case end.Final == ledger.Failed && slices.ContainsFunc(history.Attempts, wasSent):
		delete(answer.Header, outcomeHeader) // only this attempt was unsent, not the whole write
	}
	if end.Final != "" {
		answer.Cookies = nil
		for _, step := range append(p.earlier, outcome.Response) {
			answer.Cookies = append(answer.Cookies, step.Cookies...)
		}
	}
	if end.RetryAt == 0 && !r.untilReadable(r.life, func(ring seal.Ring) error {
		if len(ring) == 0 {
			return seal.ErrNoKey
		}
		end.Sealed = packResponse(ring, answerPlace(r.entry, r.index), answer)
		return nil
	}) {
		return
	}
	if r.record(r.entry.Slot, r.entry.Expires, end) {
		r.metrics.attemptEnded(p.step.Upstream, end.Ending)
	}
}
