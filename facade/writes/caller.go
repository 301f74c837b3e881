package writes

import (
	"crypto/subtle"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/portico-bff/portico/internal/seal"
)

// Caller is who sent a request.
type Caller struct {
	// Issuer is "" unless a token was verified for this request.
	Issuer, Subject string
	// Claims is that token's payload.
	Claims string
	// Headers gives values that may be kept, and "" for a header that is absent.
	Headers interface{ Get(name string) string }
}

func (c Caller) header(name string) string { return strings.TrimSpace(c.Headers.Get(name)) }

// owner is whom a key or a job belongs to. The zero value is anyone.
type owner struct {
	// Headers names the credentials that went into Digest, unless a token's subject did.
	Headers []string `json:"headers,omitempty"`
	Digest  []byte   `json:"digest,omitempty"`
}

// owner returns the caller's subject if there is one, and else their credentials.
func (c Caller) owner(credentials []string) owner {
	if c.Subject != "" {
		digest := seal.Digest("subject", c.Issuer, c.Subject)
		return owner{Digest: digest[:]}
	}
	if c.Issuer != "" {
		credentials = append(slices.Clip(credentials), "Authorization")
	}
	return c.ownerBy(credentials)
}

func (c Caller) ownerBy(headers []string) (o owner) {
	parts := []string{"credentials"}
	for _, name := range headers {
		if value := c.header(name); value != "" {
			o.Headers, parts = append(o.Headers, name), append(parts, name, value)
		}
	}
	if o.Headers != nil {
		digest := seal.Digest(parts...)
		o.Digest = digest[:]
	}
	return o
}

func (o owner) is(c Caller) bool {
	presented := c.owner(nil)
	if o.Headers != nil {
		presented = c.ownerBy(o.Headers)
	}
	return o.Digest == nil || subtle.ConstantTimeCompare(o.Digest, presented.Digest) == 1
}

// share names the owner's share of the ledger. It is stored in the clear, so it
// is too short to confirm a guess at a credential.
func (o owner) share() string { return hex.EncodeToString(o.Digest[:min(len(o.Digest), 2)]) }
