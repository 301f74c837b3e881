package compose

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/internal/uri"
)

// keyBuffer is whole cache lines, so that no other core writes beside a key.
const keyBuffer = 128

// Request is one call to an endpoint. Its strings may borrow a server's
// buffers: nothing here keeps them. Reusing a Request saves allocations.
type Request struct {
	// Path holds the values of the path's variables, still percent-encoded.
	Path []string
	// Query is raw, without its question mark.
	Query   string
	Headers Headers
	// Claims is nil unless a token was verified for this request.
	Claims Claims
	// Now is when the request started.
	Now cache.Instant
	// Borrows allows Build to lend a page, which the caller must Return.
	Borrows bool
	// Tracer is asked for a context only when an upstream must be called.
	Tracer interface{ Context() context.Context }

	key []byte
}

// Headers are a request's headers.
type Headers interface{ Peek(name string) []byte }

// Claims are what a verified token says. A claim that is a list has several values.
type Claims interface{ Claim(name string) []string }

// key returns the page's key, which borrows r's buffer: the values of its inputs,
// and of the forwarded headers in varies. Each part has its length before it,
// so no two requests can spell the same key.
func (p *Plan) key(r *Request, varies uint64) cache.Key {
	key := slices.Grow(r.key[:0], keyBuffer)
	for _, value := range r.Path {
		key = appendPart(key, value)
	}
	for rest := r.Query; rest != ""; {
		var name, value string
		name, value, rest = nextParameter(rest)
		if i := slices.Index(p.parameters, name); i >= 0 {
			key = appendPart(binary.AppendUvarint(key, uint64(i+1)), value)
		}
	}
	key = append(key, 0)
	for _, name := range p.claims {
		var values []string
		if r.Claims != nil {
			values = r.Claims.Claim(name)
		}
		key = binary.AppendUvarint(key, uint64(len(values)))
		for _, value := range values {
			key = appendPart(key, value)
		}
	}

	key = binary.AppendUvarint(key, varies)
	for ; varies != 0; varies &= varies - 1 {
		header := p.composer.set.Forwarded()[bits.TrailingZeros64(varies)]
		value := r.Headers.Peek(header.Name)
		if header.Credential && len(value) > 0 {
			digest := sha256.Sum256(value)
			key = appendPart(key, digest[:])
		} else {
			key = appendPart(key, value)
		}
	}
	r.key = key
	return cache.Key{Space: p.space, Name: unsafe.String(unsafe.SliceData(key), len(key))}
}

func appendPart[T string | []byte](key []byte, part T) []byte {
	return append(binary.AppendUvarint(key, uint64(len(part))), part...)
}

// CoalesceKey is equal for requests that will probably get the same page.
func (p *Plan) CoalesceKey(r *Request) string {
	return strconv.FormatUint(uint64(p.space), 16) + " " + p.key(r, p.varies.Load()).Name
}

// Audience is equal for requests that may be given page, if one of them built
// it. It is "" if page is for that one alone.
func (p *Plan) Audience(page *Page, r *Request) string {
	if page.unshareable {
		return ""
	}
	return strings.Clone(p.key(r, page.varies).Name)
}

// nextParameter splits off the first pair of a raw query, and decodes its name.
func nextParameter(query string) (name, rawValue, rest string) {
	pair, rest, _ := strings.Cut(query, "&")
	name, rawValue, _ = strings.Cut(pair, "=")
	return uri.Decode(name), rawValue, rest
}

// Variables are the decoded values that a request gives to templates.
type Variables []variable

type variable struct {
	name   string
	values []string
}

// Lookup returns a variable's values, and whether the endpoint has such a variable.
func (v Variables) Lookup(name string) (values []string, declared bool) {
	if i := v.index(name); i >= 0 {
		return v[i].values, true
	}
	return nil, false
}

func (v Variables) with(name string, values []string) Variables {
	return append(v, variable{name, values})
}

func (v Variables) index(name string) int {
	return slices.IndexFunc(v, func(v variable) bool { return v.name == name })
}

// Bind decodes and checks the variables that e takes from r.
func Bind(e *config.Endpoint, r *Request) (Variables, *problem.Error) {
	all := make(Variables, 0, len(e.Parameters)+len(r.Path)+len(e.Claims)+1)
	for _, p := range e.Parameters {
		all = append(all, variable{name: p.Name})
	}
	if e.Narrowable() {
		all = append(all, variable{name: config.FieldsParameter})
	}
	// Only query parameters are listed so far, so the query can set nothing else.
	for rest := r.Query; rest != ""; {
		var name, raw string
		name, raw, rest = nextParameter(rest)
		if i := all.index(name); i >= 0 {
			value, err := url.QueryUnescape(raw)
			if err != nil || !utf8.ValidString(value) {
				return nil, badRequest("the query parameter %s is not percent-encoded UTF-8", name)
			}
			all[i].values = append(all[i].values, strings.Clone(value))
		}
	}
	for i, p := range e.Parameters {
		switch {
		case !isEmpty(all[i].values):
		case p.Required:
			return nil, badRequest("the query parameter %s is required", p.Name)
		case p.Default != "":
			all[i].values = []string{p.Default}
		}
	}
	for i, name := range e.Pattern.Names {
		value, err := url.PathUnescape(r.Path[i])
		if err != nil || !utf8.ValidString(value) {
			return nil, badRequest("the %s in the path is not percent-encoded UTF-8", name)
		}
		if uri.Climbs(r.Path[i]) {
			return nil, badRequest("the path holds a . or .. segment")
		}
		all = slices.Insert(all, 0, variable{name, []string{strings.Clone(value)}})
	}
	for _, name := range e.Claims {
		claim := variable{name: config.ClaimPrefix + name}
		if r.Claims != nil {
			claim.values = r.Claims.Claim(name)
		}
		all = append(all, claim)
	}
	return all, nil
}

func isEmpty(values []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return value != "" })
}
