package upstreams

import (
	"log/slog"
	"net/url"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// Options describe one upstream. They are taken as valid and complete.
type Options struct {
	Name string
	// URL is the origin and base path; Aliases are how links and notifications
	// may also spell it.
	URL     *url.URL
	Aliases []*url.URL
	// Fingerprint differs whenever another option does. What is cached survives
	// a reload only under the same fingerprint.
	Fingerprint string

	// Notified upstreams announce every change.
	Notified bool
	// MaxAge bounds how long anything is kept without being checked.
	MaxAge time.Duration
	// DefaultTTL is the lifetime of an answer that states none.
	DefaultTTL time.Duration
	// FailIf, unless nil, reports whether a successful answer's JSON says that the read failed.
	FailIf func(body string) (bool, error)
	Settle time.Duration
	// Refresh refetches on notification what clients have been using, and
	// Preload fetches what create and noop events announce.
	Refresh, Preload bool
	// Audit is the pause between spot checks of a notified upstream; zero for none.
	Audit time.Duration
	// StaleIfError is how long an outdated copy may stand in for a failure.
	StaleIfError time.Duration
	Evicts       []Rule

	// Forward names the client headers that it receives, in canonical case.
	Forward []string
	// Credentials names those of them that prove who a caller is.
	Credentials []string
	Headers     map[string]string
	// Shared lets its private answers be kept for everyone.
	Shared bool

	CallOptions
}

// Rule says that an event whose path matches When also evicts other paths.
type Rule struct {
	When *uri.Pattern
	Then []Place
}

// Place is a template below an upstream's base path.
type Place struct {
	Upstream string
	Template *uri.Template
}

// SetOptions are what all upstreams share.
type SetOptions struct {
	Upstreams []Options
	Cache     *cache.Cache
	// MaxBody bounds one decompressed body, and MaxInFlight all being read.
	MaxBody, MaxInFlight int64
	Logger               *slog.Logger
	// Observe is told of each finished call. Status is zero if none came.
	Observe func(upstream string, status int, took time.Duration)
}
