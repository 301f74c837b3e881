package recording

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/auth"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/upstreams"
)

// patience replaces the config's timeouts. A test is about what a page says, and must not fail on a slow machine.
const patience = 30 * time.Second

// load reads a config, and takes timing out of its pages.
func load(path string, env func(string) (string, bool)) (*config.Config, error) {
	c, err := config.LoadWith(path, env)
	if err != nil {
		return nil, err
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		e.Timeout.Duration = max(e.Timeout.Duration, 2*patience)
		for n := range e.Root.All() {
			// Which ids share a call depends on when their documents arrive.
			if batch := n.Batch(); batch != nil {
				batch.Max = 1
			}
		}
	}
	return c, nil
}

// route returns the endpoint that serves a URL, and the request for it.
func route(c *config.Config, r Request) (found *config.Endpoint, request *compose.Request, err error) {
	path, query, _ := strings.Cut(r.URL, "?")
	header := headers{}
	for name, value := range r.Headers {
		header[http.CanonicalHeaderKey(name)] = value
	}
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		if values, ok := e.Pattern.Match(path, nil); ok && e.Method == http.MethodGet && (found == nil || e.Pattern.Compare(found.Pattern) < 0) {
			found, request = e, &compose.Request{Path: values, Query: query, Headers: header}
		}
	}
	if found == nil {
		return nil, nil, fmt.Errorf("no GET endpoint has the path %s", path)
	}
	return found, request, nil
}

type headers map[string]string

func (h headers) Peek(name string) []byte { return []byte(h[name]) }

// claimsRead names the claims that an endpoint's templates and expressions read.
func claimsRead(e *config.Endpoint) (names []string) {
	for _, name := range e.Claims {
		names = append(names, uri.Decode(name))
	}
	for _, input := range e.Operands {
		if input.Kind == screen.Claim {
			names = append(names, input.Name)
		}
	}
	return names
}

// services answer the calls behind a page.
type services interface {
	// adapt changes how an upstream is called.
	adapt(*upstreams.Options)
	// answer completes call. send would make it over the network.
	answer(call Call, request *http.Request, send func() (*http.Response, error)) (Call, error)
}

// build makes a page as a façade with an empty cache would. identity is nil for a caller without a token.
func build(c *config.Config, e *config.Endpoint, r *compose.Request, identity *auth.Identity, from services) (*compose.Explanation, error) {
	if identity != nil && e.Auth != config.AuthNone {
		r.Claims = identity
	} else if e.Auth == config.AuthRequired {
		return &compose.Explanation{Status: http.StatusUnauthorized, Problem: "This needs a bearer token."}, nil
	}
	if refused := compose.Authorize(e, r); refused != nil {
		return &compose.Explanation{Status: refused.Status, Problem: refused.Detail}, nil //nolint:nilerr // the refusal is the page
	}

	options := setup.Upstreams(c)
	for i := range options {
		o := &options[i]
		o.Timeout, o.Queue = max(o.Timeout, patience), max(o.Queue, 4*c.Limits.Fetches)
		o.Retries, o.Hedge, o.BreakerFailures = 0, 0, 0
		from.adapt(o)
		o.Intercept = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			call, err := from.answer(callOf(o.Name, o.URL, request), request, send)
			return call.response(), err
		}
	}
	store := cache.New(cache.Options{Local: true})
	set, err := upstreams.NewSet(upstreams.SetOptions{
		Upstreams: options, Cache: store, MaxBody: int64(c.Limits.Body), MaxInFlight: int64(c.Limits.InFlight), Logger: slog.New(slog.DiscardHandler),
	}, nil)
	if err != nil {
		return nil, err
	}
	defer set.Close(nil)
	for _, plan := range compose.New(c, set, store).Plans() {
		if plan.Endpoint == e {
			r.Now = cache.Now()
			return plan.Explain(r), nil
		}
	}
	return nil, fmt.Errorf("%s has no page", e.Name())
}

// callOf returns what a request asks. It leaves the request's body unread.
func callOf(upstream string, base *url.URL, request *http.Request) Call {
	call := Call{Upstream: upstream, Path: strings.TrimPrefix(request.URL.RequestURI(), base.EscapedPath())}
	if request.GetBody != nil {
		body, _ := request.GetBody() // it is in memory
		call.Body, _ = io.ReadAll(body)
	}
	return call
}

func (c *Call) response() *http.Response {
	body, header := []byte(c.Answer), http.Header{}
	if c.NotJSON {
		body = []byte("not JSON")
	}
	for name, value := range map[string]string{"Link": c.Link, "Location": c.Location} {
		if value != "" {
			header.Set(name, value)
		}
	}
	return &http.Response{StatusCode: c.Status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
}
