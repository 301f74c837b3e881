// Package auth verifies bearer tokens against an issuer's key set, and
// remembers the good ones so that a repeat costs one lookup.
package auth

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

const (
	// recheckAfter makes a busy token look at the key set now and then.
	recheckAfter = time.Minute
	// clockSkew forgives an issuer whose clock is ahead. It does not extend exp.
	clockSkew = 30 * time.Second
)

// ErrUnavailable means that the token could not be judged.
var ErrUnavailable = errors.New("the keys to verify tokens with cannot be fetched")

// Verifier is safe for concurrent use.
type Verifier struct {
	parser *jwt.Parser
	keys   *keyring
	claims []string
	cache  *cache.Cache
	space  cache.Space
}

// Identity is a verified token.
type Identity struct {
	cache.Entry
	Issuer, Subject string
	Expires         time.Time

	claims map[string][]string
	keys   *keySet
}

// Claim returns one of the claims that the Verifier was told to read.
func (i *Identity) Claim(name string) []string { return i.claims[name] }

// New returns a Verifier that reads the named claims. It takes over the keys of
// previous, which may be nil, if they come from the same place.
func New(c *config.Auth, claims []string, store *cache.Cache, logger *slog.Logger, previous *Verifier) *Verifier {
	v := &Verifier{
		parser: jwt.NewParser(jwt.WithValidMethods(c.Algorithms), jwt.WithIssuer(c.Issuer), jwt.WithAudience(c.Audience),
			jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew)),
		keys:   newKeyring(c.JWKS, c.TLS.Config(), logger),
		claims: claims, cache: store, space: cache.NewSpace(),
	}
	if previous != nil && previous.keys.url == c.JWKS {
		v.keys.current.Store(previous.keys.current.Load())
	}
	return v
}

// Bearer returns the token in an Authorization header, if that is its scheme.
func Bearer(header string) (token string, ok bool) {
	scheme, token, _ := strings.Cut(header, " ")
	return strings.TrimLeft(token, " "), strings.EqualFold(scheme, "Bearer")
}

// Verify checks token for a request that started at now, and does not keep the
// string. Its errors are fit to show to the caller.
func (v *Verifier) Verify(token string, now cache.Instant) (*Identity, error) {
	known, ok := cache.Get[*Identity](v.cache, cache.Key{Space: v.space, Name: token})
	if ok && known.keys == v.keys.current.Load() && v.cache.Fresh(&known.Entry, now) {
		return known, nil
	}

	token = strings.Clone(token)
	identity := &Identity{claims: map[string][]string{}}
	var registered jwt.RegisteredClaims
	_, err := v.parser.ParseWithClaims(token, &registered, func(t *jwt.Token) (keys any, err error) {
		keys, identity.keys, err = v.keys.find(t)
		return keys, err
	})
	if err == nil && !time.Now().Before(registered.ExpiresAt.Time) {
		err = jwt.ErrTokenExpired
	}
	if err != nil {
		return nil, explain(err)
	}
	identity.Issuer, identity.Subject, identity.Expires = registered.Issuer, registered.Subject, registered.ExpiresAt.Time

	// The parser would turn numbers into floats, so claims are read from the bytes.
	payload, _ := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1]) // it has just been parsed
	for _, name := range v.claims {
		claim := gjson.GetBytes(payload, gjson.Escape(uri.Decode(name)))
		if !claim.Exists() {
			claim = gjson.GetBytes(payload, name)
		}
		for _, value := range claim.Array() {
			identity.claims[name] = append(identity.claims[name], upstreams.Text(value))
		}
	}
	identity.Validity.ExpireBy(now.Add(min(time.Until(identity.Expires), recheckAfter)))
	v.cache.Put(cache.Key{Space: v.space, Name: token}, identity, len(payload)+512)
	return identity, nil
}

// explain picks a reason that quotes nothing from the token.
func explain(err error) error {
	for _, reason := range []error{
		ErrUnavailable, errUnknownKey, jwt.ErrTokenMalformed, jwt.ErrTokenSignatureInvalid, jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet,
		jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience, jwt.ErrTokenRequiredClaimMissing,
	} {
		if errors.Is(err, reason) {
			return reason
		}
	}
	return jwt.ErrTokenUnverifiable
}
