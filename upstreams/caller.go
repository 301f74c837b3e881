package upstreams

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/portico-bff/portico/cache"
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
			if value != "" && s.isCredential(name) {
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

func (s *Set) isCredential(name string) bool {
	for _, f := range s.forwarded {
		if f.Name == name {
			return f.Credential
		}
	}
	return false
}

func (c Caller) variant(u *Upstream) variant {
	if c.variants == nil {
		return variant{}
	}
	return c.variants[u.Index]
}

// Name is unique, within its upstream, to a target as this caller sees it.
func (c Caller) Name(read Read) string {
	t := read.Target
	if t.Upstream.Varies == 0 && t.Owner == "" {
		return t.Path
	}
	return request{t, c.variant(t.Upstream)}.name()
}

// Personal reports whether a credential or a claim goes into the fetch of t.
func (c Caller) Personal(t Target) bool {
	return t.Owner != "" || c.SendsCredential(t.Upstream)
}

// SendsCredential reports whether u receives a credential of the caller's.
func (c Caller) SendsCredential(u *Upstream) bool { return u.Varies != 0 && c.variant(u).credential }

// request is a target and what its upstream is told about the caller.
type request struct {
	Target
	variant
}

func (r request) name() string {
	if r.Owner != "" {
		return r.Path + r.key + "\x02" + r.Owner
	}
	return r.Path + r.key
}

func (r request) cacheKey() cache.Key { return cache.Key{Space: r.Upstream.space, Name: r.name()} }

func (r request) personal() bool { return r.credential || r.Owner != "" }

// publicRequest rebuilds a request that was not personal from its key, which
// then holds the values in the clear.
func (s *Set) publicRequest(key cache.Key) (request, bool) {
	for _, u := range s.upstreams {
		if u.space == key.Space {
			parts := strings.Split(key.Name, "\x00")
			return request{Target{Upstream: u, Path: parts[0]}, variant{values: parts[1:], key: key.Name[len(parts[0]):]}}, true
		}
	}
	return request{}, false
}

// anonymous is the request of a caller who sends no headers.
func anonymous(t Target) request {
	return request{t, variant{key: strings.Repeat("\x00", len(t.Upstream.Forward))}}
}

func (r request) header() http.Header {
	header := http.Header{"Accept": acceptJSON}
	for i, value := range r.values {
		if value != "" {
			header[r.Upstream.Forward[i]] = r.values[i : i+1 : i+1]
		}
	}
	return header
}

// HAL comes first: some services leave links out of plain JSON. JSON:API
// services insist on their own type.
var acceptJSON = []string{"application/hal+json, application/vnd.api+json, application/ld+json, application/json, */*;q=0.1"}
