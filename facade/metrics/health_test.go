package metrics_test

import (
	"testing"
	"time"

	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/upstreams"
)

func TestAFailureSpeaksOnlyForAWhile(t *testing.T) {
	now := time.Now()
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	calls := func(failed, succeeded time.Time) upstreams.Outcomes {
		return upstreams.Outcomes{Failures: 1, Problem: "it answered 429", FailedAt: failed, SucceededAt: succeeded}
	}
	for _, c := range []struct {
		health upstreams.Health
		want   metrics.State
	}{
		{upstreams.Health{}, metrics.Idle},
		{upstreams.Health{Outcomes: upstreams.Outcomes{SucceededAt: ago(900)}}, metrics.OK},
		{upstreams.Health{Outcomes: upstreams.Outcomes{SucceededAt: ago(1)}, Waiting: 3}, metrics.Queueing},
		{upstreams.Health{Outcomes: calls(ago(1), time.Time{})}, metrics.Failing},
		{upstreams.Health{Outcomes: calls(ago(2), ago(1))}, metrics.Unsteady},
		{upstreams.Health{Outcomes: calls(ago(20), ago(1))}, metrics.OK},
		{upstreams.Health{Outcomes: calls(ago(20), ago(30))}, metrics.Untried},
		{upstreams.Health{Outcomes: calls(ago(20), ago(30)), Tripped: true}, metrics.Untried},
		{upstreams.Health{Outcomes: calls(ago(20), ago(30)), Tripped: true, Refusing: true}, metrics.BreakerOpen},
	} {
		state, failure := metrics.Judge(c.health, now)
		if state != c.want || (failure != nil) != (c.health.Outcomes.Failures > 0) {
			t.Errorf("%+v is %q with the failure %v, want %q", c.health, state, failure, c.want)
		}
	}
}
