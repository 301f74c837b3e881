// Package auth verifies bearer tokens against their issuers' key sets, and
// remembers the good ones so that a repeat costs one lookup.
package auth

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
)

const (
	// recheckAfter makes a busy token look at the key set now and then.
	recheckAfter = time.Minute
	// clockSkew forgives an issuer whose clock is ahead. It does not extend exp.
	clockSkew = 30 * time.Second
)

// ErrUnavailable means that the token could not be judged.
var ErrUnavailable = errors.New("the keys to verify tokens with cannot be fetched")

var (
	errOtherClient  = errors.New("token is for another client")
	errOtherSubject = errors.New("token's sub could be taken for a user of another issuer")
)

// Verifier is safe for concurrent use.
type Verifier struct {
	// issuers are by their iss.
	issuers map[string]*issuer
	claims  []string
	cache   *cache.Cache
	space   cache.Space
}

type issuer struct {
	*config.Issuer
	parser *jwt.Parser
	keys   *keyring
}

// New returns a Verifier whose identities have the named claims ready for templates.
// It takes over the keys of previous, which may be nil, that come from the same place.
func New(c *config.Auth, claims []string, store *cache.Cache, logger *slog.Logger, previous *Verifier) *Verifier {
	v := &Verifier{issuers: map[string]*issuer{}, claims: claims, cache: store, space: cache.NewSpace()}
	for _, settings := range *c {
		rules := []jwt.ParserOption{jwt.WithValidMethods(settings.Algorithms), jwt.WithIssuer(settings.Name), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew)}
		if len(settings.Audience) > 0 {
			rules = append(rules, jwt.WithAudience(settings.Audience...))
		}
		next := &issuer{Issuer: &settings, parser: jwt.NewParser(rules...), keys: newKeyring(&settings, logger)}
		if previous != nil {
			if old := previous.issuers[settings.Name]; old != nil && old.JWKS == settings.JWKS {
				next.keys.current.Store(old.keys.current.Load())
			}
		}
		v.issuers[settings.Name] = next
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
	if ok && known.keys == known.keyring.current.Load() && v.cache.Fresh(&known.Entry, now) {
		return known, nil
	}
	token = strings.Clone(token)
	identity, err := v.verify(token)
	if err != nil {
		return nil, err
	}
	identity.Validity.ExpireBy(now.Add(min(time.Until(identity.Expires), recheckAfter)))
	v.cache.Put(cache.Key{Space: v.space, Name: token}, identity, len(identity.payload)+512)
	return identity, nil
}

func (v *Verifier) verify(token string) (*Identity, error) {
	// The parser would turn numbers into floats, so claims are read from the bytes.
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || len(decoded) == 0 {
		return nil, jwt.ErrTokenMalformed
	}
	payload := string(decoded)
	// Until the signature is checked, iss only chooses whose keys check it.
	from := v.issuers[gjson.Get(payload, "iss").Str]
	if from == nil {
		return nil, jwt.ErrTokenInvalidIssuer
	}
	identity := &Identity{keyring: from.keys}
	var registered jwt.RegisteredClaims
	parsed, err := from.parser.ParseWithClaims(token, &registered, func(t *jwt.Token) (keys any, err error) {
		keys, identity.keys, err = from.keys.find(t)
		return keys, err
	})
	switch {
	case err != nil:
		return nil, publicReason(err)
	case !time.Now().Before(registered.ExpiresAt.Time):
		return nil, jwt.ErrTokenExpired
	case len(from.ClientID) > 0 && !slices.Contains(from.ClientID, gjson.Get(payload, "client_id").Str):
		return nil, errOtherClient
	}
	if err := checkKind(parsed, payload, from.IDTokens); err != nil {
		return nil, err
	}
	identity.Issuer, identity.Subject, identity.Expires = from.Name, registered.Subject, registered.ExpiresAt.Time
	identity.readClaims(renameClaims(payload, from.Issuer), v.claims)

	// Beside the prefix "staff:", an issuer with none could name the user "staff:1".
	subject := gjson.Get(identity.payload, "sub").Str
	for _, other := range v.issuers {
		if len(other.SubjectPrefix) > len(from.SubjectPrefix) && strings.HasPrefix(subject, other.SubjectPrefix) {
			return nil, errOtherSubject
		}
	}
	return identity, nil
}

// publicReason picks a reason that quotes nothing from the token.
func publicReason(err error) error {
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
