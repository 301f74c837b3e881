package config

import (
	"net/http"
	"slices"
)

// Calls is the part of an upstream that says how it is called.
type Calls struct {
	Idempotent  bool       `yaml:"idempotency_keys" doc:"it honours Idempotency-Key, so a keyed POST or PATCH may be sent again"`
	Timeout     Duration   `yaml:"timeout" default:"1s" doc:"the time for one call, retries included"`
	Concurrency int        `yaml:"concurrency" default:"64" doc:"calls at once"`
	Queue       int        `yaml:"queue" default:"2048" doc:"calls that may wait for their turn"`
	Retries     int        `yaml:"retries" default:"1" doc:"further attempts at an idempotent call"`
	Hedge       Duration   `yaml:"hedge" doc:"send a GET a second time when it has taken this long"`
	Breaker     Breaker    `yaml:"breaker" doc:"when to stop calling it"`
	TLS         *ClientTLS `yaml:"tls" doc:"a private authority or a client certificate"`
	OAuth2      *OAuth2    `yaml:"oauth2" doc:"client credentials with which Portico gets a token for it"`

	// OwnCredentials names the headers by which Portico proves who it is.
	OwnCredentials []string
}

// Breaker says when an upstream is left alone.
type Breaker struct {
	written
	Failures int      `yaml:"failures" default:"25" doc:"it opens when this many of the latest calls, five in six of them, have failed; 0 for never"`
	Pause    Duration `yaml:"pause" default:"1s" doc:"the time until a trial call"`
}

func (u *Upstream) checkCalls(k *checker) {
	k.positive(u.written, map[string]int64{"timeout": int64(u.Timeout.Duration), "concurrency": int64(u.Concurrency)})
	k.positive(u.Breaker.written, map[string]int64{"pause": int64(u.Breaker.Pause.Duration)})
	if u.TLS.load(k); u.TLS != nil && u.URL.Scheme != "https" {
		k.add(u.line("tls"), "tls has no effect on an http URL; write https:// in url")
	}
	for _, header := range u.Headers {
		if looksLikeCredential(header.Name) {
			u.OwnCredentials = append(u.OwnCredentials, http.CanonicalHeaderKey(header.Name))
		}
	}
	if u.OAuth2.check(k); u.OAuth2 != nil {
		if slices.Contains(u.OwnCredentials, "Authorization") || slices.Contains(u.Forward, "Authorization") {
			k.add(u.line("oauth2"), "oauth2 sets the Authorization header; remove it from headers and forward")
		}
		u.OwnCredentials = append(u.OwnCredentials, "Authorization")
	}
}
