package upstreams

import (
	"crypto/tls"
	"net/http"
	"time"

	"github.com/portico-bff/portico/internal/oauth"
)

// CallOptions say how an upstream is called.
type CallOptions struct {
	// Timeout bounds the wait for a free slot, and then the call with its retries.
	Timeout            time.Duration
	Concurrency, Queue int
	Retries            int
	// Hedge is when a slow GET is sent a second time; zero for never.
	Hedge time.Duration
	// The breaker opens for BreakerPause once BreakerFailures of the latest
	// calls, five in six of them, have failed. Zero failures turns it off.
	BreakerFailures int
	BreakerPause    time.Duration
	TLS             *tls.Config
	// OwnCredentials names the headers by which Portico proves who it is.
	OwnCredentials []string
	// OAuth2 says how to get the Authorization header's token. It may be nil.
	OAuth2 *oauth.Options
	// Intercept, unless nil, answers each request in place of the network. send makes the real call.
	Intercept func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error)
}
