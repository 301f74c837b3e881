package upstreams

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// authorizedAttempt is attempt with the upstream's OAuth2 token, if it has one. A
// request that got 401 had no effect, so even a write can go again with a new token.
func (s *Set) authorizedAttempt(ctx context.Context, c call) (r *reply) {
	u := c.target.Upstream
	defer func() { s.judgeUnauthorized(&c, r) }()
	if u.tokens == nil {
		return s.attempt(ctx, &c)
	}
	with := func(token string) *reply {
		c.header = c.header.Clone() // a hedge shares it
		c.header.Set("Authorization", "Bearer "+token)
		return s.attempt(ctx, &c)
	}
	token, err := u.tokens.Token(ctx)
	if err != nil {
		return u.noToken(err)
	}
	if r = with(token); r.status != http.StatusUnauthorized {
		return r
	}
	u.tokens.Reject(token)
	switch renewed, err := u.tokens.Token(ctx); {
	case err != nil:
		return u.noToken(err)
	case renewed != token:
		return with(renewed)
	}
	return r
}

func (u *Upstream) noToken(err error) *reply {
	return &reply{failure: &Failure{Upstream: u.Name, Kind: Unauthorized, Detail: "Portico has no OAuth2 token for it", Cause: err, Unsent: true}}
}

// judgeUnauthorized turns a 401 into a failure if it is about Portico's own
// credential. Passed on, it would make an app sign its user out.
func (s *Set) judgeUnauthorized(c *call, r *reply) {
	u := c.target.Upstream
	if r.status != http.StatusUnauthorized || len(u.OwnCredentials) == 0 {
		return
	}
	if !c.takesCallerCredential && len(u.Credentials) == 0 || u.challengesOwnCredential(c, r) {
		r.failure = &Failure{Upstream: u.Name, Kind: Unauthorized, Detail: "it did not accept Portico's own credential"}
		return
	}
	u.unauthorizedLogLimit.Do(func() {
		s.options.Logger.Warn("an upstream answered 401, which was taken to be about the caller; if every caller gets it, check Portico's own credential",
			"upstream", u.Name, "own_credential", strings.Join(u.OwnCredentials, ", "))
	})
}

// challengesOwnCredential is for an upstream that gets the caller's credential too.
// The challenge's scheme (RFC 9110 §11.6.1) is then the only sign of which one failed.
func (u *Upstream) challengesOwnCredential(c *call, r *reply) bool {
	scheme := func(value string) string {
		first, _, _ := strings.Cut(value, " ")
		return strings.ToLower(first)
	}
	challenged := scheme(r.header.Get("Www-Authenticate"))
	if slices.Contains(u.OwnCredentials, "Authorization") {
		return challenged == scheme(c.header.Get("Authorization"))
	}
	// API gateways name their schemes Key, ApiKey and the like.
	return strings.Contains(challenged, "key") && challenged != scheme(c.header.Get("Authorization"))
}

const maxExcerpt = 300

// excerpt returns the start of an error's body as one line, without the credentials that it may echo.
func (c *call) excerpt(body []byte) string {
	u := c.target.Upstream
	// A credential that starts within the excerpt must be found whole.
	text := string(body[:min(len(body), 16<<10)])
	for _, name := range slices.Concat(u.OwnCredentials, u.Credentials) {
		for part := range strings.FieldsSeq(c.header.Get(name)) {
			if part = strings.TrimSuffix(part, ";"); len(part) > len("Bearer") {
				text = strings.ReplaceAll(text, part, "…")
			}
		}
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxExcerpt)], "")
}
