package writes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/portico-bff/portico/facade/writes/ledger"
)

// Job is what a job's URL and its callback show.
type Job struct {
	ID       string `json:"id"`
	URL      string `json:"url"`
	Endpoint string `json:"endpoint"`
	// State is queued, running, succeeded, failed or unknown.
	State      string    `json:"state"`
	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at"`
	Attempts   []Attempt `json:"attempts"`
	Result     *Result   `json:"result,omitempty"`
	// Callback is pending, delivered or gone, if the job has one.
	Callback string `json:"callback,omitempty"`

	answer Response
}

// Attempt is one try at one of a job's steps.
type Attempt struct {
	Step       string    `json:"step"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Outcome is running, succeeded, failed, unsent or unknown.
	Outcome string `json:"outcome"`
	// Status is the upstream's, if it answered.
	Status int    `json:"status,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// Result is what the client would have been answered, had it waited.
type Result struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers,omitempty"`
	// Body is set if the answer is JSON, and BodyBase64 if it is anything else.
	Body       json.RawMessage `json:"body,omitempty"`
	BodyBase64 []byte          `json:"body_base64,omitempty"`
	Detail     string          `json:"detail,omitempty"`
}

// A job's id is its slot, its ticket and its place in the submission.
var idSyntax = regexp.MustCompile(`^([0-9a-f]{32})-([A-Z2-7]{26,64})-(0|[1-9]\d{0,8})$`)

func jobID(e *ledger.Entry, h head, index int) string {
	return fmt.Sprintf("%s-%s-%d", e.Slot, h.Ticket, index)
}

// Job answers a request for a job's URL. To anyone but its owner there is no such job.
func (u *Setup) Job(ctx context.Context, id string, caller Caller) Response {
	notFound := problem(http.StatusNotFound, "You have no such job. It may have expired.")
	parts := idSyntax.FindStringSubmatch(id)
	if parts == nil {
		return notFound
	}
	slot, claim := parts[1], claimName(parts[2])
	index, _ := strconv.Atoi(parts[3]) // the pattern admits only a small number

	s := u.service
	s.expectJobs() // the config may have lost its last write endpoint since
	// Another replica may have accepted the job, or shown more of it, a moment ago.
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	behind := s.ledger.Sync(ctx)
	e := s.ledger.Get(slot)
	if e != nil && e.Newer {
		return storedByLaterRelease()
	}
	if e == nil || e.Claim != claim || index >= e.Jobs {
		if behind != nil {
			return unavailable("Jobs cannot be looked up just now.")
		}
		return notFound
	}
	h, _, err := unpack[head](u.ring, headPlace(slot, claim), e.Head)
	if err != nil {
		return s.unreadable(err)
	}
	if !h.Owner.is(caller) {
		return notFound
	}
	view, err := u.view(e, h, index)
	switch {
	case err != nil:
		return s.unreadable(err)
	case view.Result == nil:
		return jsonResponse(http.StatusOK, view).with("Retry-After", "1")
	}
	return jsonResponse(http.StatusOK, view)
}

func (u *Setup) view(e *ledger.Entry, h head, index int) (v Job, err error) {
	history, id := e.Job(index), jobID(e, h, index)
	v = Job{
		ID: id, URL: u.config.Jobs.Path + "/" + id, Endpoint: h.Endpoint, State: "queued",
		CreatedAt: e.At.Time(), ExpiresAt: e.Expires.Time(), Attempts: []Attempt{},
	}
	for _, a := range history.Attempts {
		shown := Attempt{StartedAt: a.Began.Time(), FinishedAt: a.Ended.Time(), Outcome: string(a.Outcome), Status: a.Status, Detail: a.Detail}
		if uint(a.Step) < uint(len(h.Steps)) {
			shown.Step = h.Steps[a.Step]
		}
		if a.Ended == 0 {
			shown.Outcome = "running"
		}
		v.State, v.Attempts = "running", append(v.Attempts, shown)
	}
	switch {
	case history.Undelivered:
		v.Callback = "pending"
	case history.CallbackGone:
		v.Callback = "gone"
	case h.Callback != "":
		v.Callback = "delivered"
	}
	if history.Final == "" {
		return v, nil
	}
	last := history.Last()
	if v.answer, err = unpackResponse(u.ring, answerPlace(e, index), last.Sealed); err != nil {
		return v, err
	}
	v.State, v.FinishedAt = string(history.Final), last.Ended.Time()
	v.Result = &Result{Status: v.answer.Status, Headers: v.answer.Header, Detail: v.answer.Detail}
	if body := v.answer.Body; json.Valid(body) && utf8.Valid(body) {
		v.Result.Body = body
	} else {
		v.Result.BodyBase64 = body
	}
	return v, nil
}
