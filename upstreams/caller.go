package upstreams

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"golang.org/x/net/http/httpguts"
)

// Caller is whom documents are fetched for. Its zero value sends no headers.
type Caller struct {
	// variants has one element for each upstream, unless none forwards anything.
	variants []variant
}

// variant is what one upstream is told about a caller.
type variant struct {
	// values has one element for each of the upstream's Forward.
	values []string
	// key is the values, with a digest in place of each credential.
	key string
	// credential is set when one is sent; verified when Portico checked all that are.
	credential, verified bool
}

// NewCaller reads the forwarded headers. verified says that the Authorization
// header holds a token that was checked for this request.
func (s *Set) NewCaller(headers interface{ Peek(name string) []byte }, verified bool) (Caller, error) {
	if len(s.forwarded) == 0 {
		return Caller{}, nil
	}
	caller := Caller{variants: make([]variant, len(s.upstreams))}
	for i, u := range s.upstreams {
		v := &caller.variants[i]
		unverified := false
		for _, name := range u.Forward {
			value := string(headers.Peek(name))
			if !httpguts.ValidHeaderFieldValue(value) {
				return Caller{}, fmt.Errorf("the %s header holds a control character", name)
			}
			v.values = append(v.values, value)
			if value != "" && slices.Contains(s.forwarded, Forwarded{Name: name, Credential: true}) {
				digest := sha256.Sum256([]byte(value))
				value, v.credential = hex.EncodeToString(digest[:]), true
				unverified = unverified || !verified || name != "Authorization"
			}
			v.key += "\x00" + value
		}
		if v.verified = v.credential && !unverified; v.verified {
			v.key += "\x01"
		}
	}
	return caller, nil
}

func (c Caller) variant(u *Upstream) variant {
	if c.variants == nil {
		return variant{}
	}
	return c.variants[u.Index]
}

// Name is unique, within its upstream, to a read as this caller sees it.
func (c Caller) Name(read Read) string {
	if read.Upstream.Varies == 0 && read.Owner == "" && read.Body == "" && read.Watch == "" {
		return read.Path
	}
	return c.request(read).name()
}

func (c Caller) request(read Read) request {
	return request{Read: read, variant: c.variant(read.Upstream)}
}

// Personal reports whether a credential or a claim goes into the fetch of t.
func (c Caller) Personal(t Target) bool {
	return t.Owner != "" || c.SendsCredential(t.Upstream)
}

// SendsCredential reports whether u receives a credential of the caller's.
func (c Caller) SendsCredential(u *Upstream) bool { return u.Varies != 0 && c.variant(u).credential }
