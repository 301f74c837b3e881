package facade

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/valyala/fasthttp"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/internal/uri"
)

// Explain tells how the page at link, a path or a whole URL, comes about for a
// client that sends these headers.
func (f *Facade) Explain(link string, header http.Header) (*compose.Explanation, error) {
	target, err := url.Parse(uri.Escape(link))
	if err != nil || target.Path == "" {
		return nil, fmt.Errorf("give the path of a page, such as /v1/search?q=oak")
	}
	headers := &fasthttp.RequestHeader{}
	for name := range header {
		headers.Set(name, header.Get(name))
	}
	x := &exchange{}
	x.begin(f, headers, http.MethodGet, target.EscapedPath(), target.RawQuery)
	x.request.Now, x.request.Tracer = cache.Now(), nil
	if x.route == nil || x.route.plan == nil {
		return nil, fmt.Errorf("no GET endpoint has the path %s", target.EscapedPath())
	}
	if refused := x.authorize(); refused != nil {
		return &compose.Explanation{Endpoint: x.endpointName(), Status: refused.Status, Problem: refused.Detail, Fetches: []*compose.Step{}}, nil //nolint:nilerr // the refusal is the explanation
	}
	return x.route.plan.Explain(&x.request), nil
}
