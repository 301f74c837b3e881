package ledger

// Locking: Ledger.mu guards the unexported fields of every Entry. The exported
// ones never change, and neither do any bytes that a method returns.

import (
	"net/http"
	"slices"
	"time"
)

// What things cost in memory besides their bytes, rounded up.
const (
	entryCost   = 512
	jobCost     = 128
	attemptCost = 256
	// runningCost is the goroutine of a job that still has something to do.
	runningCost = 8 << 10
)

// Entry is the claim that holds a slot, and all that has followed from it.
type Entry struct {
	Slot, Claim        string
	Partition          int
	At, Until, Expires Millis
	Jobs               int
	Head               []byte
	// Newer is set if the slot has a record of a later format. Nothing more is
	// known of it here: it is taken, and is left to replicas that can read it.
	Newer bool

	ledger *Ledger
	share  string
	cost   int64
	// work is dropped once no job is running.
	work   []byte
	answer []byte
	jobs   []Job
	// running counts the jobs that have not ended, undelivered those whose callback is due.
	running, undelivered int
	changed              map[int]chan struct{}
	// stopWork, if set, ends this replica's work on the jobs.
	stopWork func()
}

// Job is a job's history.
type Job struct {
	Attempts []Attempt
	// Final is "" until the job has ended.
	Final Outcome
	// Undelivered is set if it has a callback that has not been accepted yet.
	Undelivered bool
	// CallbackGone is set if its callback answered 410, and so was given up.
	CallbackGone bool
}

// Attempt is one try at one step.
type Attempt struct {
	Step int
	By   string
	// Ended is zero, and Ending empty, until its End is recorded.
	Began, Until, Ended Millis
	Ending
	// Sealed is its answer. Once the job has ended, only the last attempt keeps one.
	Sealed []byte
}

// Last returns the latest attempt, or nil.
func (j Job) Last() *Attempt {
	if len(j.Attempts) == 0 {
		return nil
	}
	return &j.Attempts[len(j.Attempts)-1]
}

// Expired reports whether the slot is free again.
func (e *Entry) Expired() bool { return At(time.Now()) >= e.Expires }

// Work returns the claim's sealed (encrypted) work, or nil once every job has ended.
func (e *Entry) Work() []byte {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	return e.work
}

// Answer returns the sealed answer of a claim without jobs, or nil if there is none yet.
func (e *Entry) Answer() []byte {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	return e.answer
}

// Job returns a copy of a job's history.
func (e *Entry) Job(index int) Job {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	job := e.jobs[index]
	job.Attempts = slices.Clone(job.Attempts)
	return job
}

// Changed returns a channel that closes at a job's next change. Call it before Job.
// For a claim without jobs, Changed(0) closes when it is answered or leaves its
// slot; call it before Answer and Ledger.Get.
func (e *Entry) Changed(index int) <-chan struct{} {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	if e.changed == nil {
		e.changed = map[int]chan struct{}{}
	}
	if e.changed[index] == nil {
		e.changed[index] = make(chan struct{})
	}
	return e.changed[index]
}

// claimCost counts the work twice, since a worker also holds it opened.
func claimCost(r Record) int64 {
	return int64(entryCost + len(r.Head) + 2*len(r.Sealed) + r.Jobs*(jobCost+runningCost))
}

// follow applies a record of this claim and returns the change in cost.
//
// A record counts only at its own place in a job's history. So a repeated record
// does nothing, and of two workers that begin the same attempt only the first does.
func (e *Entry) follow(r Record) (cost int) {
	if r.Kind == Answer && e.Jobs == 0 && e.answer == nil {
		e.answer = slices.Clone(r.Sealed)
		e.wake()
		return cap(e.answer)
	}
	if r.Job < 0 || r.Job >= e.Jobs {
		return 0
	}
	job := &e.jobs[r.Job]
	last := job.Last()
	open := last != nil && last.Ended == 0
	switch {
	case r.Kind == Begin && job.Final == "" && !open && r.Attempt == len(job.Attempts):
		job.Attempts = append(job.Attempts, Attempt{Step: r.Step, By: r.By, Began: r.At, Until: r.Until})
		cost = attemptCost
	case r.Kind == End && open && r.Attempt == len(job.Attempts)-1:
		last.Ended, last.Ending, last.Sealed = r.At, r.Ending, slices.Clone(r.Sealed)
		if cost = len(last.Sealed) + len(r.Detail); r.Final != "" {
			cost -= e.finish(job, r.Final)
		}
	case r.Kind == Delivered && job.Final != "" && job.Undelivered:
		job.Undelivered, job.CallbackGone = false, r.Status == http.StatusGone
		e.undelivered--
		cost = -runningCost
	default:
		return 0
	}
	if waiting := e.changed[r.Job]; waiting != nil {
		close(waiting)
		delete(e.changed, r.Job)
	}
	if !e.busy() {
		e.changed = nil
	}
	return cost
}

// wake closes every channel that Changed gave out.
func (e *Entry) wake() {
	for _, waiting := range e.changed {
		close(waiting)
	}
	e.changed = nil
}

// finish ends a job and returns how much that frees.
func (e *Entry) finish(job *Job, final Outcome) (freed int) {
	job.Final = final
	for i := range len(job.Attempts) - 1 {
		freed += len(job.Attempts[i].Sealed)
		job.Attempts[i].Sealed = nil
	}
	if job.Undelivered {
		e.undelivered++
	} else {
		freed += runningCost
	}
	if e.running--; e.running == 0 {
		freed += 2 * len(e.work)
		e.work = nil
	}
	return freed
}

func (e *Entry) endWork() {
	if e.stopWork != nil {
		e.stopWork()
		e.stopWork = nil
	}
}

func (e *Entry) busy() bool { return e.running+e.undelivered > 0 }
