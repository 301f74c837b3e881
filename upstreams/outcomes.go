package upstreams

import (
	"net/http"
	"sync"
	"time"
)

// Outcomes tell how an upstream's calls have gone for the pages that needed
// them. The breaker counts less: it ignores a 429 or a broken document.
type Outcomes struct {
	Failures uint64
	// Problem is why the call at FailedAt, the latest that failed, did so.
	Problem               string
	FailedAt, SucceededAt time.Time
}

// recordOutcome notes how a read or a write ended, once its answer has been checked.
func (u *Upstream) recordOutcome(failure *Failure) {
	switch {
	case failure == nil:
	case failure.Kind == Tripped:
		return // it was not asked
	case !failure.outage() && failure.Status/100 == 4 && failure.Status != http.StatusRequestTimeout:
		failure = nil // the request was at fault
	}
	u.outcomes.note(failure)
}

// outcomeLog is safe for concurrent use.
type outcomeLog struct {
	mu     sync.Mutex
	latest Outcomes
}

// note records a call that has just ended. A nil failure is a success.
func (l *outcomeLog) note(failure *Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if failure == nil {
		l.latest.SucceededAt = time.Now()
		return
	}
	l.latest.Failures++
	l.latest.Problem, l.latest.FailedAt = failure.Detail, time.Now()
}

func (l *outcomeLog) read() Outcomes {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}
