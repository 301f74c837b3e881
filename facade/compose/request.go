package compose

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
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

// Claims are what a verified token says.
type Claims interface {
	// Claim spells one for a template. A list has several values.
	Claim(name string) []string
	// Payload returns all of them as JSON.
	Payload() string
	HasScope(name string) bool
}

// claim returns the JSON of a top-level claim, or "".
func (r *Request) claim(name string) string {
	if r.Claims == nil {
		return ""
	}
	return gjson.Get(r.Claims.Payload(), gjson.Escape(name)).Raw
}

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
	for _, input := range p.inputs {
		switch input.Kind {
		case screen.ClaimText:
			var values []string
			if r.Claims != nil {
				values = r.Claims.Claim(input.Name)
			}
			key = binary.AppendUvarint(key, uint64(len(values)))
			for _, value := range values {
				key = appendPart(key, value)
			}
		case screen.Claim:
			key = appendPart(key, r.claim(input.Name))
		default:
			key = appendHeader(key, r.Headers.Peek(input.Name), input.Kind == screen.Credential)
		}
	}

	key = binary.AppendUvarint(key, varies)
	for ; varies != 0; varies &= varies - 1 {
		header := p.composer.set.Forwarded()[bits.TrailingZeros64(varies)]
		key = appendHeader(key, r.Headers.Peek(header.Name), header.Credential)
	}
	r.key = key
	return cache.Key{Space: p.space, Name: unsafe.String(unsafe.SliceData(key), len(key))}
}

// appendHeader keeps a credential out of the key, which holds its digest instead.
func appendHeader(key, value []byte, credential bool) []byte {
	if credential && len(value) > 0 {
		digest := sha256.Sum256(value)
		return appendPart(key, digest[:])
	}
	return appendPart(key, value)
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
