package upstreams

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/portico-bff/portico/cache"
)

// request is a read and what its upstream is told about the caller.
type request struct {
	Read
	variant
	// batch is set if the read would look up the one element with this id.
	batch *Batch
	id    string
}

// name joins the parts with control characters, which none but the last can hold.
func (r request) name() string {
	name := r.Path + r.key
	if r.Body != "" || r.Watch != "" {
		name += "\x04" + r.Body + "\x04" + string(r.Watch)
	}
	if r.Owner != "" {
		name += "\x02" + r.Owner
	}
	return name
}

func (r request) cacheKey() cache.Key { return cache.Key{Space: r.Upstream.space, Name: r.name()} }

func (r request) personal() bool { return r.credential || r.Owner != "" }

// anonymous is the request of a caller who sends no headers.
func anonymous(t Target) request {
	return request{Read: Read{Target: t}, variant: variant{key: strings.Repeat("\x00", len(t.Upstream.Forward))}}
}

func (r request) header() http.Header {
	header := http.Header{"Accept": acceptJSON}
	for i, value := range r.values {
		if value != "" {
			header[r.Upstream.Forward[i]] = r.values[i : i+1 : i+1]
		}
	}
	if r.Body != "" {
		header["Content-Type"] = []string{"application/json"}
	}
	return header
}

// HAL comes first: some services leave links out of plain JSON. JSON:API
// services insist on their own type.
var acceptJSON = []string{"application/hal+json, application/vnd.api+json, application/ld+json, application/json, */*;q=0.1"}

// recipe is a request that is stored with its document, so that refresh and the
// audit can make it again. A personal request never becomes one.
type recipe struct {
	request  request
	cacheKey cache.Key
	// checking is set while the audit compares its document with the upstream.
	checking atomic.Bool
}

const recipeOverhead = 192

func (r *recipe) Key() cache.Key { return r.cacheKey }

// Size counts the key once more for the path, body and header values that it spells.
func (r *recipe) Size() int { return recipeOverhead + 2*len(r.cacheKey.Name) }

// restore returns the recipe's request under this config, unless a reload has
// changed or removed its upstream.
func (s *Set) restore(r *recipe) (request, bool) {
	req := r.request
	req.Upstream = s.Named(req.Upstream.Name)
	return req, req.Upstream != nil && req.Upstream.space == r.cacheKey.Space
}
