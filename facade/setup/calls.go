package setup

import (
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/oauth"
	"github.com/portico-bff/portico/upstreams"
)

func calls(u *config.Upstream) upstreams.CallOptions {
	o := upstreams.CallOptions{
		Timeout: u.Timeout.Duration, Concurrency: u.Concurrency, Queue: u.Queue, Retries: u.Retries, Hedge: u.Hedge.Duration,
		BreakerFailures: u.Breaker.Failures, BreakerPause: u.Breaker.Pause.Duration, TLS: u.TLS.Config(),
		OwnCredentials: u.OwnCredentials,
	}
	if u.OAuth2 != nil {
		o.OAuth2 = new(TokenOptions(u.OAuth2))
	}
	return o
}

// TokenOptions returns how an OAuth2 client gets its tokens. The caller adds the Logger.
func TokenOptions(o *config.OAuth2) oauth.Options {
	return oauth.Options{
		TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes, Audience: o.Audience, TLS: o.TLS.Config(),
	}
}
