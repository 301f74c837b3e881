package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// version is the format of the records that this package writes and reads.
const version = 1

var errNewer = errors.New("upgrade this replica")

// Kind says what a record does to its slot.
type Kind string

// A Claim takes a slot. Every other kind names the claim that it belongs to.
const (
	Claim Kind = "claim"
	// Answer and Release end a claim that has no jobs. Release frees the slot.
	Answer  Kind = "answer"
	Release Kind = "release"
	// Begin and End enclose an attempt at a job's step.
	Begin Kind = "begin"
	End   Kind = "end"
	// Delivered says that a job's callback was accepted.
	Delivered Kind = "delivered"
)

// Outcome is how an attempt, or a job, ended.
type Outcome string

// The outcomes. A job does not end as Unsent.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Unsent certainly had no effect; Unknown may have had.
	Unsent  Outcome = "unsent"
	Unknown Outcome = "unknown"
)

// Millis is a time in epoch milliseconds.
type Millis int64

// At returns t as Millis.
func At(t time.Time) Millis { return Millis(t.UnixMilli()) }

// Time returns m in UTC, or the zero Time if m is zero.
func (m Millis) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m)).UTC()
}

// Change is a resource that a write may have changed.
type Change struct {
	// Type is that of the notification: create, update or delete.
	Type   string   `json:"type"`
	URL    string   `json:"url"`
	Groups []string `json:"groups,omitempty"`
}

// Record is one line of JSON, then Sealed. Its Kafka key is its slot. Whatever
// comes from a caller or from an upstream's body is in Head or Sealed.
type Record struct {
	Version int    `json:"v"`
	Kind    Kind   `json:"kind"`
	Claim   string `json:"claim"`
	At      Millis `json:"at"`
	// Until is when the writer of a Claim or a Begin will have stopped sending.
	Until Millis `json:"until,omitempty"`

	// A Claim has these. Share groups one caller's claims, and is "" for anyone's.
	Expires  Millis `json:"expires,omitempty"`
	Share    string `json:"share,omitempty"`
	Jobs     int    `json:"jobs,omitempty"`
	Callback bool   `json:"callback,omitempty"`
	Head     []byte `json:"head,omitempty"`

	// Job and Attempt count from zero, and By is unique to a Begin.
	Job     int    `json:"job,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Step    int    `json:"step,omitempty"`
	By      string `json:"by,omitempty"`

	Ending
	Changes []Change `json:"changes,omitempty"`

	// Sealed is a Claim's work, or the answer in an Answer or an End.
	Sealed []byte `json:"-"`
}

// Ending is what an End says about its attempt.
type Ending struct {
	Outcome Outcome `json:"outcome,omitempty"`
	Status  int     `json:"status,omitempty"`
	// Detail is in Portico's own words, and quotes nobody.
	Detail string `json:"detail,omitempty"`
	// RetryAt is when to try the step again, and Final how the job has ended.
	// With neither, the next step follows.
	RetryAt Millis  `json:"retry_at,omitempty"`
	Final   Outcome `json:"final,omitempty"`
}

func (r Record) encode() []byte {
	r.Version = version
	line, _ := json.Marshal(r) // strings, numbers and bytes cannot fail
	return append(append(line, '\n'), r.Sealed...)
}

func decode(value []byte) (r Record, err error) {
	line, sealed, _ := bytes.Cut(value, []byte("\n"))
	// Unmarshal reads the version even where a later format has changed a member's type.
	if err = json.Unmarshal(line, &r); r.Version > version {
		return r, fmt.Errorf("%w: it has format %d, and this version of Portico reads format %d", errNewer, r.Version, version)
	}
	if err != nil {
		return r, fmt.Errorf("it is not a record of Portico's: %w", err)
	}
	if r.Version != version {
		return r, fmt.Errorf("it is not a record of Portico's: it has format %d", r.Version)
	}
	if r.Jobs < 0 || r.Jobs > len(sealed) {
		return r, fmt.Errorf("it cannot hold %d jobs", r.Jobs)
	}
	r.Sealed = sealed
	return r, nil
}
