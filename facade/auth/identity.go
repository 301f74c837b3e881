package auth

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// Identity is a verified token.
type Identity struct {
	cache.Entry
	// Issuer and Subject are as the token has them. Only together do they name a user.
	Issuer, Subject string
	Expires         time.Time

	payload string
	claims  map[string][]string
	scopes  []string
	// keys verified the token, and were then keyring's current set.
	keys    *keySet
	keyring *keyring
}

// Claim returns one of the claims that the Verifier was told to read.
func (i *Identity) Claim(name string) []string { return i.claims[name] }

// Payload returns all claims as a JSON object, with the issuer's claims and subject_prefix applied.
func (i *Identity) Payload() string { return i.payload }

// HasScope reports whether the claim scope or scp grants name.
func (i *Identity) HasScope(name string) bool { return slices.Contains(i.scopes, name) }

// RFC 9068 has scope as words in a string. Okta sends scp as a list, and Entra as words.
var scopeClaims = []string{"scope", "scp"}

func (i *Identity) readClaims(payload string, names []string) {
	i.payload, i.claims = payload, map[string][]string{}
	for _, name := range names {
		for _, value := range findClaim(payload, uri.Decode(name)).Array() {
			i.claims[name] = append(i.claims[name], upstreams.Text(value))
		}
	}
	for _, name := range scopeClaims {
		for _, words := range gjson.Get(payload, name).Array() {
			i.scopes = append(i.scopes, strings.Fields(words.Str)...)
		}
	}
}

// findClaim takes name whole, since a claim named by a URL holds dots, or else as a path such as org.id.
func findClaim(payload, name string) gjson.Result {
	if claim := gjson.Get(payload, gjson.Escape(name)); claim.Exists() {
		return claim
	}
	return gjson.Get(payload, name)
}

// renameClaims applies the issuer's claims and subject_prefix. Templates, expressions
// and cache keys all read its result, so they cannot disagree about who is calling.
func renameClaims(payload string, c *config.Issuer) string {
	if len(c.Claims) == 0 && c.SubjectPrefix == "" {
		return payload
	}
	var claims map[string]json.RawMessage
	_ = json.Unmarshal([]byte(payload), &claims) // it has just been verified
	for _, alias := range c.Claims {
		delete(claims, alias.Name)
		if source := findClaim(payload, alias.Value); source.Exists() {
			claims[alias.Name] = json.RawMessage(source.Raw)
		}
	}
	if subject := upstreams.Text(gjson.ParseBytes(claims["sub"])); subject != "" && c.SubjectPrefix != "" {
		claims["sub"], _ = json.Marshal(c.SubjectPrefix + subject) // text cannot fail
	}
	renamed, _ := json.Marshal(claims) // every value is valid JSON
	return string(renamed)
}
