package upstreams

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/jsondepth"
	"github.com/portico-bff/portico/internal/uri"
)

const (
	maxNesting       = 256
	documentOverhead = 416
)

// Document is what an upstream said about one URL: a JSON body, a redirect, or
// that nothing is there. It is shared and never changes.
type Document struct {
	cache.Entry
	Content
	// Sent is when it was last fetched or revalidated.
	Sent cache.Instant
	// Born is when its Age was zero, and FreshUntil when its lifetime by HTTP's
	// rules ends. Both are unset while notifications keep it current, and
	// FreshUntil also if neither the answer nor the config gives a lifetime.
	Born, FreshUntil cache.Instant
	// Unkept says why it cannot answer a later request unchecked, or is "".
	Unkept string
	// Private and NoStore are rules that pass to the pages built on it.
	Private, NoStore bool
	Revalidated      bool
	// Unshareable is set if it may serve only the request that it was fetched for.
	Unshareable bool

	rules     rules
	resources resources
	// awaitingChange is set while it equals a copy that an event has just evicted.
	awaitingChange bool
	// recipe is nil unless refresh or the audit may fetch it again.
	recipe *recipe
}

// Content is the part of a Document that a 304 leaves as it is.
type Content struct {
	// Version is unique to this content.
	Version uint64
	// Status is 2xx, a redirect, 403, 404 or 410.
	Status int
	// Body is valid JSON, or "" if there is none.
	Body     string
	Location string
	links    []string
}

var lastVersion atomic.Uint64

// Link returns the target of a relation in the Link header (RFC 8288), or "".
func (c *Content) Link(relation string) string { return uri.Link(c.links, relation) }

func (c *Content) equal(other *Content) bool {
	return c.Status == other.Status && c.Body == other.Body && c.Location == other.Location
}

// ETag returns the upstream's own tag for the document, or "".
func (d *Document) ETag() string { return d.rules.etag }

func (d *Document) size() int {
	size := documentOverhead + len(d.Body) + len(d.Location) + len(d.rules.etag) + len(strings.Join(d.links, "")) + 48*len(d.rules.groups) + d.resources.size()
	if d.recipe != nil {
		size += d.recipe.Size()
	}
	return size
}

// content reads a reply that is not a 304.
func (u *Upstream) content(r *reply) (Content, *Failure) {
	if r.failure != nil {
		return Content{}, r.failure
	}
	c := Content{Version: lastVersion.Add(1), Status: r.status}
	switch r.status {
	case http.StatusCreated, http.StatusPartialContent:
		// Some frameworks answer any POST with 201, and any page of a list with 206.
		c.Status = http.StatusOK
		fallthrough
	case http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent:
		body := bytes.TrimSpace(bytes.TrimPrefix(r.body, []byte("\ufeff")))
		if problem := checkJSON(body); problem != "" {
			return c, u.unusable(problem)
		}
		// Nothing else holds the reply's buffer, so it can become the string.
		c.Body, c.links = unsafe.String(unsafe.SliceData(body), len(body)), r.header["Link"]
		return c, u.checkFailIf(c.Body)
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if c.Location = r.header.Get("Location"); c.Location == "" {
			return c, u.unusable("it redirected without a Location")
		}
	case http.StatusForbidden, http.StatusNotFound, http.StatusGone:
	default:
		return c, u.answerFailure(r)
	}
	return c, nil
}

func (u *Upstream) checkFailIf(body string) *Failure {
	if u.FailIf == nil || body == "" {
		return nil
	}
	switch failed, err := u.FailIf(body); {
	case err != nil:
		return u.unusable("fail_if cannot be applied to its answer: " + err.Error())
	case failed:
		return u.unusable("its answer meets fail_if")
	}
	return nil
}

// checkJSON judges by the body alone: services label JSON in many ways.
func checkJSON(body []byte) (problem string) {
	switch {
	case len(body) == 0:
		return ""
	case jsondepth.Exceeds(body, maxNesting):
		return fmt.Sprintf("its JSON is nested more than %d deep", maxNesting)
	case !gjson.ValidBytes(body):
		return "its answer is not valid JSON"
	case !utf8.Valid(body):
		return "its JSON is not in UTF-8"
	}
	return ""
}

// store applies the rules to a document that was fetched under watch, and keeps
// it unless a later fetch has taken over.
func (s *Set) store(d *Document, req request, key cache.Key, watch *cache.Watch, age time.Duration, superseded bool) {
	u := req.Upstream
	s.watchAnswer(watch, req, d)
	if old, ok := cache.Get[*Document](s.cache, key); ok && old.equal(&d.Content) && (old.awaitingChange || old.Validity.Revoked()) {
		d.awaitingChange = watch.AwaitChange()
	}

	lifetime := u.MaxAge
	if !req.keptUntilTold(d.Status) {
		given, stated := d.rules.lifetime, d.rules.explicit
		if !stated && u.DefaultTTL > 0 && d.Status != http.StatusForbidden {
			given, stated = u.DefaultTTL, true
		}
		lifetime, d.Born = min(given-age, u.MaxAge), watch.Sent.Add(-age)
		if stated {
			d.FreshUntil = watch.Sent.Add(lifetime)
		}
	}
	watch.ExpireBy(watch.Sent.Add(lifetime))
	d.Sent, d.NoStore = watch.Sent, d.rules.noStore
	d.Private = req.personal() || d.rules.private && !u.Shared

	if d.Unkept = d.rules.forbids(req); d.Unkept != "" {
		watch.Void()
		d.Unshareable = true
	}
	if !req.personal() && !d.Unshareable && (u.Refresh || u.audited()) {
		// The id may be a slice of a large document.
		req.id = strings.Clone(req.id)
		if d.recipe = (&recipe{request: req, cacheKey: key}); u.Refresh {
			watch.Remember(d.recipe)
		}
	}
	d.Validity = watch.Validity
	switch {
	case d.Unshareable:
		s.cache.Remove(key)
	case superseded || d.Validity.Revoked():
		d.Unkept = "a notification overtook the fetch"
		d.Validity.Void()
	default:
		if lifetime <= 0 {
			d.Unkept = whyNoLifetime(req, d.rules.explicit)
		}
		if !s.cache.Put(key, d, d.size()) {
			d.Unkept = cmp.Or(d.Unkept, "the cache is off, or too small for it")
			s.cache.Remove(key)
		}
	}
}

// watchAnswer adds the subjects that only the answer reveals.
func (s *Set) watchAnswer(watch *cache.Watch, req request, d *Document) {
	u := req.Upstream
	var groups []string
	for _, group := range d.rules.groups[:min(len(d.rules.groups), maxGroups)] {
		groups = append(groups, u.groupSubject(group))
		watch.Add(u.groupSubject(group))
		// A group that is a URL makes the document follow that URL's events.
		followed := strings.Contains(group, "/") && s.watchLink(watch, req.Target, group)
		if !followed || !isURL(group) {
			watch.Add(u.groupedSubject())
		}
	}
	watch.Relate(groups)
	s.watchLink(watch, req.Target, d.Location)
	s.watchResources(watch, u, &d.resources)
	for other := range s.rulesFor(req.Target) {
		u.relyOn(other, watch)
	}
}

func isURL(group string) bool { return strings.HasPrefix(group, "/") || strings.Contains(group, "://") }

func (s *Set) watchLink(watch *cache.Watch, base Target, link string) (watched bool) {
	targets, _ := s.targetsOf(base, link)
	for _, target := range targets {
		watch.Add(target.Subject())
		base.Upstream.relyOn(target.Upstream, watch)
	}
	return targets != nil
}

func whyNoLifetime(req request, explicit bool) string {
	switch {
	case explicit:
		return "its Cache-Control or Expires asks for a check at each use"
	case req.credential && !req.verified:
		return "it was fetched with a credential that Portico did not verify, and has no max-age"
	case req.Upstream.Notified:
		return "a 403 is kept only for its own max-age"
	default:
		return "it has no max-age; if the service announces its changes, set notified: true, or else default_ttl"
	}
}
