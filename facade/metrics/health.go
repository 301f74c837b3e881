package metrics

import (
	"fmt"
	"strings"
	"time"

	"github.com/portico-bff/portico/upstreams"
)

// State is an upstream's health, as pages find it.
type State string

// The states.
const (
	Idle     State = "idle"
	OK       State = "ok"
	Queueing State = "queueing"
	// Unsteady is when a call has just failed, but a later one succeeded.
	Unsteady State = "unsteady"
	Failing  State = "failing"
	// Untried is when the latest call failed, but too long ago to speak for the next.
	Untried     State = "not called since"
	BreakerOpen State = "breaker open"
)

const (
	// recent is how long a failed call says something about the present.
	recent = 10 * time.Second
	// unfixed is the same for a fault in notifications, which will not pass by itself but may be rare.
	unfixed = 15 * time.Minute
	// mostPatterns keeps a service that announces nothing from burying the other problems.
	mostPatterns = 3
)

// Failure is an upstream's latest failed call.
type Failure struct {
	Problem    string  `json:"problem"`
	AgeSeconds float64 `json:"age_seconds"`
}

// Judge returns an upstream's state at now, and its latest failure if it has had one.
func Judge(health upstreams.Health, now time.Time) (State, *Failure) {
	calls := health.Outcomes
	age, lastFailed := now.Sub(calls.FailedAt), calls.FailedAt.After(calls.SucceededAt)
	var failure *Failure
	if calls.Failures > 0 {
		failure = &Failure{calls.Problem, max(age.Seconds(), 0)}
	}
	switch {
	case health.Refusing:
		return BreakerOpen, failure
	case lastFailed && age < recent:
		return Failing, failure
	case lastFailed:
		return Untried, failure
	case age < recent:
		return Unsteady, failure
	case health.Waiting > 0:
		return Queueing, failure
	case calls.SucceededAt.IsZero():
		return Idle, failure
	default:
		return OK, failure
	}
}

// FindProblems returns a sentence or two for each thing that needs an operator now.
func (s *Status) FindProblems(now time.Time) []string {
	problems := []string{}
	add := func(format string, values ...any) {
		problems = append(problems, strings.TrimSpace(fmt.Sprintf(format, values...)))
	}
	if s.Lease.Kafka && !s.Lease.Held {
		add("The lease is lost%s, so kept answers are checked with their upstreams.\n%s", s.withoutLease(), s.Lease.Problem)
	}
	for _, t := range s.Topics {
		if now.Sub(t.LastFaultAt) < unfixed {
			add("A record in the topic %s needs a fix: %s", t.Name, t.LastFault)
		}
	}
	for _, p := range s.Patterns[:min(len(s.Patterns), mostPatterns)] {
		if now.Sub(p.Last) < unfixed {
			add("Events for %s:%s are missing. Have that service announce those changes.", p.Upstream, p.Pattern)
		}
	}
	if s.ReloadProblem != "" {
		add("The last reload was refused, and the old config goes on.\n%s", s.ReloadProblem)
	}
	for _, u := range s.Upstreams {
		switch u.State {
		case BreakerOpen:
			add("Calls to %s are failing, and its breaker is open.", u.Name)
		case Failing:
			add("Calls to %s are failing: %s.", u.Name, u.LastFailure.Problem)
		case Unsteady:
			add("A call to %s has just failed: %s. A later one succeeded.", u.Name, u.LastFailure.Problem)
		default:
		}
	}
	return problems
}

// withoutLease names the notified upstreams that have no lease, as in " for products, photos".
func (s *Status) withoutLease() string {
	var names []string
	for _, u := range s.Upstreams {
		if u.Notified && !u.Lease {
			names = append(names, u.Name)
		}
	}
	if names == nil {
		return ""
	}
	return " for " + strings.Join(names, ", ")
}
