package upstreams

import (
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
	l.latest.Problem, l.latest.FailedAt = failure.ForOperator(), time.Now()
}

func (l *outcomeLog) read() Outcomes {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}
