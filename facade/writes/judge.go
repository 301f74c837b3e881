package writes

import (
	"net/http"
	"time"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
)

var stepBackoff = pause.Backoff{First: 100 * time.Millisecond, Longest: 30 * time.Second}

// judge decides what follows the last attempt, whose result was r: the next step, a retry or the job's end.
func judge(todo *work, history ledger.Job, r result, now time.Time) ledger.Ending {
	index := nextStep(history)
	step := &todo.Plan.Steps[index]
	end := ledger.Ending{Outcome: r.outcome, Status: r.answered, Detail: r.Detail}
	if r.outcome == ledger.Succeeded {
		if index == len(todo.Plan.Steps)-1 {
			end.Final = ledger.Succeeded
		}
		return end
	}

	// After a lost answer, a refusal may only mean that the first try worked.
	// A 302 may lead to the result of the write, or to a login page.
	retried, doubt := -1, r.outcome == ledger.Unknown || r.answered == http.StatusFound
	for _, a := range history.Attempts {
		if a.Step == index {
			retried, doubt = retried+1, doubt || a.Outcome == ledger.Unknown
		}
	}
	transient := r.outcome == ledger.Unknown && r.answered != http.StatusMovedPermanently || r.answered == http.StatusRequestTimeout ||
		r.answered >= 500 && r.answered != http.StatusNotImplemented ||
		r.answered == http.StatusConflict && doubt // the upstream is still busy with this key
	asked := pause.RetryAfter(r.Header["Retry-After"])
	retryAt := ledger.At(now.Add(max(asked, stepBackoff.After(retried+1))))
	switch {
	case (r.postponed() || transient && step.Repeatable) && retried < step.Retries && retryAt <= todo.LastRetry:
		end.RetryAt = retryAt
	case doubt:
		end.Final = ledger.Unknown
	default:
		end.Final = ledger.Failed
	}
	return end
}
