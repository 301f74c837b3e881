package auth

import (
	"cmp"
	"encoding/json"
)

// Select returns, as JSON, the named claims and the scopes: all that a page needs of
// the token, and nothing to sign in with. A claim that the token lacks is null.
func (i *Identity) Select(names []string) []byte {
	claims := map[string]json.RawMessage{}
	for _, name := range names {
		claims[name] = json.RawMessage(cmp.Or(findClaim(i.payload, name).Raw, "null"))
	}
	for _, name := range scopeClaims {
		if scopes := findClaim(i.payload, name); scopes.Exists() {
			claims[name] = json.RawMessage(scopes.Raw)
		}
	}
	selected, _ := json.Marshal(claims) // every value is valid JSON
	return selected
}

// Recorded returns the identity with the claims that Select gave, and the named ones ready
// for templates. Nothing is verified, so it is only for replaying a recording.
func Recorded(claims []byte, names []string) *Identity {
	i := &Identity{}
	i.readClaims(string(claims), names)
	return i
}
