package setup

import (
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

func calls(u *config.Upstream) upstreams.CallOptions {
	return upstreams.CallOptions{
		Timeout: u.Timeout.Duration, Concurrency: u.Concurrency, Queue: u.Queue, Retries: u.Retries, Hedge: u.Hedge.Duration,
		BreakerFailures: u.Breaker.Failures, BreakerPause: u.Breaker.Pause.Duration, TLS: u.TLS.Config(),
	}
}
