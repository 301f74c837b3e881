// Package oauth keeps an OAuth2 access token that is obtained with client
// credentials (RFC 6749 §4.4). Nothing that it logs or returns holds a secret.
package oauth

// Locking: Source.mu guards the fields below it, and is never held during a request.

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/internal/pause"
)

const (
	requestTimeout = 10 * time.Second
	// soonestRenewal protects an issuer that hands out the same token until it expires.
	soonestRenewal = 250 * time.Millisecond
)

var backoff = pause.Backoff{First: 200 * time.Millisecond, Longest: 5 * time.Second}

// Options describe a client of an issuer.
type Options struct {
	TokenURL, ClientID, ClientSecret string
	Scopes                           []string
	// Audience is "" to send none.
	Audience string
	// TLS is nil for the system's authorities.
	TLS *tls.Config
	// Logger is nil for slog.Default.
	Logger *slog.Logger
}

// Source asks for a token when one is first needed, and from then on renews it
// in the background. It is safe for concurrent use. Its owner calls Close.
type Source struct {
	config clientcredentials.Config
	client *http.Client
	logger *slog.Logger
	// rejections keeps a service that refuses every token from flooding the issuer.
	rejections *rate.Limiter

	mu sync.Mutex
	// token is "" if there is none, and expires is zero if the issuer gave no time.
	token   string
	expires time.Time
	// latest is nil before the first renewal. After one has failed, only timer starts the next.
	latest   *renewal
	renewing bool
	failures int
	timer    *time.Timer
	closed   bool
}

// renewal is one request for a token. Its result is set once done has closed.
type renewal struct {
	done  chan struct{}
	token string
	err   error
}

// NewSource returns a Source. It sends nothing yet.
func NewSource(o Options) *Source {
	s := &Source{
		config: clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret, Scopes: o.Scopes},
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS.Clone(), DisableKeepAlives: true},
			Timeout:   requestTimeout,
			// A redirect would take the secret along.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		logger:     cmp.Or(o.Logger, slog.Default()),
		rejections: rate.NewLimiter(rate.Every(10*time.Second), 3),
	}
	if o.Audience != "" {
		s.config.EndpointParams = url.Values{"audience": {o.Audience}}
	}
	return s
}

// Token returns the token. It waits only if there is no valid one, and then
// shares one request with all other callers.
func (s *Source) Token(ctx context.Context) (string, error) {
	s.mu.Lock()
	token := s.token
	valid := token != "" && (s.expires.IsZero() || time.Now().Before(s.expires))
	if !valid && (s.failures == 0 || s.closed) {
		s.startRenewal()
	}
	latest := s.latest
	s.mu.Unlock()
	if valid {
		return token, nil
	}
	select {
	case <-latest.done:
		return latest.token, latest.err
	case <-ctx.Done():
		return "", fmt.Errorf("the OAuth2 issuer has not answered yet: %w", ctx.Err())
	}
}

// Reject says that a service has refused token, so that Token gets another. It
// does nothing if that token has been replaced already, or after several in a row.
func (s *Source) Reject(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token == s.token && s.rejections.Allow() {
		s.token = ""
	}
}

// Close ends the renewal in the background. Token goes on working, and renews on demand.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.timer != nil {
		s.timer.Stop()
	}
}

// startRenewal needs mu.
func (s *Source) startRenewal() {
	if s.renewing {
		return
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	s.renewing, s.latest = true, &renewal{done: make(chan struct{})}
	go s.renew(s.latest)
}

func (s *Source) renew(r *renewal) {
	defer close(r.done)
	token, err := s.request()
	if err != nil {
		s.logger.Warn("no OAuth2 token could be had", "client_id", s.config.ClientID, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.renewing, r.err = false, err; err != nil {
		s.failures++
		s.renewAfter(backoff.After(s.failures))
		return
	}
	r.token, s.token, s.expires, s.failures = token.AccessToken, token.AccessToken, token.Expiry, 0
	if !s.expires.IsZero() {
		// The last quarter of its life is for riding out an outage of the issuer.
		s.renewAfter(max(time.Until(s.expires)/4*3, soonestRenewal))
	}
}

// renewAfter needs mu.
func (s *Source) renewAfter(d time.Duration) {
	if s.closed {
		return
	}
	s.timer = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.startRenewal()
	})
}

// errorCode matches the codes of RFC 6749 §5.2. The rest of an issuer's answer may quote the secret.
var errorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,30}$`)

func (s *Source) request() (*oauth2.Token, error) {
	token, err := s.config.Token(context.WithValue(context.Background(), oauth2.HTTPClient, s.client))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, fmt.Errorf("the OAuth2 issuer answered %d %s; check token_url, client_id, client_secret and scopes",
			refused.Response.StatusCode, cmp.Or(errorCode.FindString(refused.ErrorCode), http.StatusText(refused.Response.StatusCode)))
	}
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("the OAuth2 issuer cannot be reached: %w", unreachable.Err)
	}
	if err != nil || !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return nil, errors.New("the OAuth2 issuer's answer holds no usable access_token; check token_url")
	}
	return token, nil
}
