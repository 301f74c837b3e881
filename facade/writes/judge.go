package writes

import (
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 30 * time.Second
)

// judge decides what follows the history's last attempt, which came to r.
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
	retried, doubt := -1, r.outcome == ledger.Unknown
	for _, a := range history.Attempts {
		if a.Step == index {
			retried, doubt = retried+1, doubt || a.Outcome == ledger.Unknown
		}
	}
	harmless := r.outcome == ledger.Unsent || r.answered == http.StatusTooManyRequests
	passing := r.outcome == ledger.Unknown || r.answered == http.StatusRequestTimeout ||
		r.answered >= 500 && r.answered != http.StatusNotImplemented ||
		r.answered == http.StatusConflict && doubt // the upstream is still busy with this key
	backoff := min(firstBackoff<<min(retried, 16), longestBackoff)
	asked := pause.RetryAfter(r.Header["Retry-After"])
	retryAt := ledger.At(now.Add(max(asked, backoff*3/4+rand.N(backoff/2))))
	switch {
	case (harmless || passing && step.Repeatable) && retried < step.Retries && retryAt <= todo.LastRetry:
		end.RetryAt = retryAt
	case doubt:
		end.Final = ledger.Unknown
	default:
		end.Final = ledger.Failed
	}
	return end
}
