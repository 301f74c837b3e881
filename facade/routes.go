package facade

import (
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/internal/uri"
)

// route is one endpoint, ready to serve.
type route struct {
	endpoint *config.Endpoint
	counters *metrics.Endpoint
	// plan is nil for a write.
	plan *compose.Plan
}

// routes are kept by the literal start of their paths, so that the cost of
// finding one does not grow with their number. Fiber's router tries every route
// under /v1 in turn, and cannot match both /%70/1 and /p/a%2Fb to /p/{id}:
// it decodes the whole path or none of it.
type routes map[string][]*route

func (rs routes) add(r *route) {
	stem := r.endpoint.Pattern.Stem()
	i, _ := slices.BinarySearchFunc(rs[stem], r, func(a, b *route) int { return a.endpoint.Pattern.Compare(b.endpoint.Pattern) })
	rs[stem] = slices.Insert(rs[stem], i, r)
}

// candidates yields the routes that may match path, the most literal first.
func (rs routes) candidates(path string) iter.Seq[*route] {
	return func(yield func(*route) bool) {
		for stem := strings.TrimSuffix(uri.Decode(path), "/"); ; stem = stem[:max(strings.LastIndexByte(stem, '/'), 0)] {
			for _, r := range rs[stem] {
				if !yield(r) {
					return
				}
			}
			if stem == "" {
				return
			}
		}
	}
}

// find returns the route for a request, or nil, and its path's values in buffer.
func (rs routes) find(method, path string, buffer []string) (*route, []string) {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for r := range rs.candidates(path) {
		if r.endpoint.Method != method {
			continue
		}
		if values, ok := r.endpoint.Pattern.Match(path, buffer[:0]); ok {
			return r, values
		}
	}
	return nil, buffer[:0]
}

// at returns the endpoints that answer at path, one for each method.
func (rs routes) at(path string) (endpoints []*config.Endpoint) {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if r, _ := rs.find(method, path, nil); r != nil {
			endpoints = append(endpoints, r.endpoint)
		}
	}
	return endpoints
}

// allow returns the Allow header for a path with these endpoints.
func allow(endpoints []*config.Endpoint) string {
	var methods []string
	for _, e := range endpoints {
		if methods = append(methods, e.Method); e.Method == http.MethodGet {
			methods = append(methods, http.MethodHead)
		}
	}
	return strings.Join(append(methods, http.MethodOptions), ", ")
}
