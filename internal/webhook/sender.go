// Package webhook delivers JSON to callback URLs: only to allowed ones, never
// through a redirect, and with backoff until they accept it.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"time"

	"github.com/portico-bff/portico/internal/pause"
)

const (
	defaultTimeout = 20 * time.Second
	// longestRetryAfter keeps one odd answer from parking a callback for days.
	longestRetryAfter = 5 * time.Minute
)

var backoff = pause.Backoff{First: 100 * time.Millisecond, Longest: 20 * time.Second}

// ErrNotAllowed is returned for a URL outside the allow list.
var ErrNotAllowed = errors.New("the callback URL is not under an allowed prefix")

// ErrGone is returned once a callback has answered 410, which asks for no more
// deliveries (Standard Webhooks).
var ErrGone = errors.New("the callback answered 410 Gone")

// Options configures a Sender.
type Options struct {
	Allow AllowList
	// TLS is nil for the system's roots.
	TLS *tls.Config
	// Timeout bounds one attempt. Zero: 20 seconds.
	Timeout time.Duration
	// Logger hears of failed attempts. Nil: slog's default.
	Logger *slog.Logger
}

// Message is one POST of application/json.
type Message struct {
	URL  string
	Body []byte
	// Header, if set, is called for each attempt, so that a signature's time is fresh.
	Header func() http.Header
}

// Sender delivers messages. It is safe for concurrent use, and a slow callback
// delays no other message.
type Sender struct {
	allow     AllowList
	timeout   time.Duration
	logger    *slog.Logger
	transport *http.Transport
}

// NewSender returns a Sender. Its owner calls Close.
func NewSender(o Options) *Sender {
	return &Sender{
		allow:     o.Allow,
		timeout:   cmp.Or(o.Timeout, defaultTimeout),
		logger:    cmp.Or(o.Logger, slog.Default()),
		transport: NewTransport(o.TLS),
	}
}

// NewTransport returns a pool for many small POSTs to few hosts. Calling its
// RoundTrip, with no http.Client, is what keeps redirects from being followed.
func NewTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     config.Clone(),
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     30 * time.Second,
	}
}

// Deliver posts m until it is answered with a 2xx, and returns nil. Otherwise it
// returns ErrNotAllowed or ErrGone at once, or an error that wraps ctx's when ctx ends.
func (s *Sender) Deliver(ctx context.Context, m Message) error {
	if !s.allow.Allows(m.URL) {
		return ErrNotAllowed
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL, nil)
	if err != nil {
		return fmt.Errorf("callback: %w", errors.Unwrap(err))
	}
	for failures := 1; ; failures++ {
		asked, err := s.attempt(request, m)
		if err == nil || errors.Is(err, ErrGone) {
			return err
		}
		if ctx.Err() == nil {
			delay := max(backoff.After(failures), asked)
			// Only the host: a callback's path or query may be its secret.
			s.logger.Warn("callback failed", "host", request.URL.Host, "error", err, "failures", failures, "retry_in", delay.Round(time.Millisecond))
			if pause.For(ctx, delay) {
				continue
			}
		}
		return fmt.Errorf("callback to %s: %w (%w)", request.URL.Host, err, ctx.Err())
	}
}

// attempt posts once. On failure it also returns how long the callback asked to be left alone.
func (s *Sender) attempt(template *http.Request, m Message) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(template.Context(), s.timeout)
	defer cancel()
	request := template.Clone(ctx)
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(m.Body)), int64(len(m.Body))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "portico")
	if m.Header != nil {
		maps.Copy(request.Header, m.Header())
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // only so that the connection can be reused
	if response.StatusCode/100 == 2 {
		return 0, nil
	}
	if response.StatusCode == http.StatusGone {
		return 0, ErrGone
	}
	return min(pause.RetryAfter(response.Header.Get("Retry-After")), longestRetryAfter), fmt.Errorf("status %d", response.StatusCode)
}

// Close releases idle connections.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }
