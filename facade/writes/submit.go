package writes

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/seal"
)

// work is the sealed part of a claim that its jobs need until they end. The
// request's body follows it.
type work struct {
	Plan plan.Plan `json:"plan"`
	// Key is the Idempotency-Key that a send passes on, or "" for one made from the job's id.
	Key string `json:"key,omitempty"`
	// LastRetry is the latest time at which a step may be tried again.
	LastRetry ledger.Millis `json:"last_retry"`
	// Captured is that of the Request.
	Captured []byte `json:"captured,omitempty"`
}

// latestWorkFormat adds expressions and Captured to format 1. A release that knows
// only format 1 would ignore them and send the wrong request, so the format is part of
// the place that work is sealed for: what a replica cannot open, it leaves to others.
const latestWorkFormat = 2

// place uses the oldest format that can hold the work, so that any replica may run it.
func (w *work) place(slot, claim string) string {
	if w.Plan.HasExpressions() || w.Captured != nil {
		return workPlace(slot, claim) + "/" + strconv.Itoa(latestWorkFormat)
	}
	return workPlace(slot, claim)
}

// unpackWork opens any format up to the latest, and returns the request's body too.
func unpackWork(ring seal.Ring, slot, claim string, sealed []byte) (work, []byte, error) {
	todo, body, err := unpack[work](ring, workPlace(slot, claim), sealed)
	for format := 2; errors.Is(err, seal.ErrNoKey) && format <= latestWorkFormat; format++ {
		todo, body, err = unpack[work](ring, workPlace(slot, claim)+"/"+strconv.Itoa(format), sealed)
	}
	if err == nil {
		err = todo.Plan.Parse()
	}
	return todo, body, err
}

// submit stores a write as jobs. One record holds the key and every item, so
// either all of them are accepted or none is.
func (w *write) submit(ctx context.Context) Response {
	d := w.draftClaim(0)
	d.head.Bulk, d.head.Callback = w.plan.Each != "", w.callback
	for _, step := range w.plan.Steps {
		d.head.Steps = append(d.head.Steps, step.Name)
	}
	// A job must end well before it is forgotten, or nobody would learn how.
	retrying := w.config.Jobs.Keep.Duration / 2
	if !w.service.durable {
		retrying = min(retrying, w.Endpoint.Timeout.Duration) // its client is waiting
	}
	todo := work{Plan: w.plan, Captured: w.Captured, LastRetry: ledger.At(time.Now().Add(retrying))}
	if w.Endpoint.Send != nil {
		todo.Key = w.upstreamKey()
	}
	d.record.Jobs, d.record.Callback = len(w.items), w.callback != ""
	d.record.Sealed = pack(w.ring, todo.place(d.slot, d.record.Claim), todo, w.Body)

	e, err := w.claim(ctx, d)
	if err != nil {
		response, certain := w.claimFailed(err)
		if !certain {
			response.Detail = "The job could not be confirmed as stored, but it may still run. Only a request with an Idempotency-Key is safe to send again."
			response = response.with(outcomeHeader, string(ledger.Unknown))
		}
		return response
	}
	if e.Claim != d.record.Claim {
		return w.repeat(ctx, e)
	}
	return w.report(ctx, e, d.head)
}

// report answers a submission, or a repeat of one: with the result if the client
// waits for it and it comes in time, and otherwise with 202.
func (w *write) report(ctx context.Context, e *ledger.Entry, h head) Response {
	async := w.service.durable && (w.prefer.async || w.callback != "")
	patience := w.Endpoint.Timeout.Duration
	switch {
	case !w.service.durable:
		patience = time.Until(e.Expires.Time()) // 202 would promise what a restart loses
	case async || w.prefer.wait > 0:
		patience = min(w.prefer.wait, patience)
	}
	ended := patience > 0 && w.service.awaitJobs(ctx, e, patience)

	views := make([]Job, e.Jobs)
	for i := range views {
		var err error
		if views[i], err = w.view(e, h, i); err != nil {
			return w.service.unreadable(err)
		}
	}
	var accepted Response
	switch {
	case ended && h.Bulk:
		return jsonResponse(http.StatusOK, bulk{views})
	case ended:
		return views[0].answer.with("Portico-Job", views[0].URL)
	case h.Bulk:
		accepted = jsonResponse(http.StatusAccepted, bulk{views})
	default:
		accepted = jsonResponse(http.StatusAccepted, views[0]).with("Location", views[0].URL)
	}
	if w.prefer.async {
		accepted = accepted.with("Preference-Applied", "respond-async")
	}
	return accepted.with("Retry-After", "1")
}

type bulk struct {
	Jobs []Job `json:"jobs"`
}

// awaitJobs reports whether all of an entry's jobs ended in time.
func (s *Service) awaitJobs(ctx context.Context, e *ledger.Entry, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	for i := 0; i < e.Jobs; {
		if changed := e.Changed(i); e.Job(i).Final != "" {
			i++
		} else if !pause.Until(ctx, changed, limit) {
			return false
		}
	}
	return true
}
