package upstreams

import (
	"context"
	"net/http"
	"slices"
)

// get asks for the document, conditionally if old has a validator.
func (s *Set) get(ctx context.Context, req request, old *Document, suspect string) (*Document, *reply, *Failure) {
	header := req.header()
	switch {
	// On a POST, a matching validator would get 412 (RFC 9110 §13.1.2).
	case old == nil || old.Status != http.StatusOK || req.Body != "":
		old = nil
	case old.rules.etag != "":
		header["If-None-Match"] = []string{old.rules.etag}
	case old.rules.lastModified != "":
		header["If-Modified-Since"] = []string{old.rules.lastModified}
	default:
		old = nil
	}
	r := s.ask(ctx, req, header, suspect)

	d := &Document{}
	if r.status == http.StatusNotModified && old != nil {
		d.Content, d.rules, d.Revalidated = old.Content, old.rules, true
		// An ETag is about the content, and the URL may now stand for another resource with the same one.
		if r.header["Content-Location"] == nil {
			d.resources = old.resources
		}
		// A full last page gains a next link without a change to its body (RFC 9111 §3.2).
		if links := r.header["Link"]; links != nil && !slices.Equal(links, d.links) {
			d.links, d.Version = links, lastVersion.Add(1)
		}
	} else {
		var failure *Failure
		if d.Content, failure = req.Upstream.content(r); failure != nil {
			req.Upstream.recordOutcome(failure)
			return nil, r, failure
		}
	}
	req.Upstream.recordOutcome(nil)
	d.rules.update(r.header)
	return d, r, nil
}

// ask sends a read. The composer follows redirects with a GET, so those that
// keep a POST (RFC 9110 §15.4) are followed here. So is 301, where a GET would
// silently lose the query in the body.
func (s *Set) ask(ctx context.Context, req request, header http.Header, suspect string) *reply {
	u, target := req.Upstream, req.Target
	for range MaxRedirects + 1 {
		r := s.do(ctx, call{method: req.Method(), target: target, header: header, body: []byte(req.Body), policy: u.policies.read, suspect: suspect})
		keepsBody := r.status == http.StatusMovedPermanently || r.status == http.StatusTemporaryRedirect || r.status == http.StatusPermanentRedirect
		if req.Body == "" || !keepsBody || r.header.Get("Location") == "" {
			return r
		}
		var err error
		if target, err = s.Resolve(target, r.header.Get("Location")); err != nil || target.Upstream != u {
			return &reply{failure: u.unusable("it redirected a POST outside itself")}
		}
		// A hedged attempt may still be reading the old one.
		header = req.header()
	}
	return &reply{failure: u.unusable("it redirected too often")}
}
