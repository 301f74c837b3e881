package auth

import (
	"errors"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"
)

var (
	errIDToken   = errors.New("token is an ID token; send the access token")
	errOtherKind = errors.New("token is not an access token")
)

// checkKind refuses a token that says it is for something other than calling an
// API (RFC 8725 §3.11). Issuers sign every kind with the same keys, often for the
// same audience. One that does not say passes, as many access tokens do not.
func checkKind(token *jwt.Token, payload string, allowID bool) error {
	header, _ := token.Header["typ"].(string)
	// Keycloak says it in the claim typ, Cognito in token_use, and Django's Simple JWT in token_type.
	for _, label := range []string{header, gjson.Get(payload, "typ").Str, gjson.Get(payload, "token_use").Str, gjson.Get(payload, "token_type").Str} {
		kind, explicit := strings.CutSuffix(strings.TrimPrefix(strings.ToLower(label), "application/"), "+jwt")
		switch strings.TrimRight(strings.TrimSuffix(kind, "token"), "_-") {
		case "id":
			if !allowID {
				return errIDToken
			}
		case "logout", "refresh", "offline":
			return errOtherKind
		case "at", "access":
		default:
			// A vendor's access token may be typed as "vendor-at+jwt".
			if explicit && !strings.HasSuffix(kind, "-at") {
				return errOtherKind
			}
		}
	}
	// A logout token or other security event names its events by URI (RFC 8417 §2.2).
	for name, event := range gjson.Get(payload, "events").Map() {
		if strings.Contains(name, ":") && event.IsObject() {
			return errOtherKind
		}
	}
	return nil
}
