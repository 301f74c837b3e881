package upstreams

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/portico-bff/portico/cache"

	"github.com/tidwall/gjson"
)

const (
	// maxLookupPages bounds the pages of one lookup, and maxEmptyPages those in a row with nothing on them.
	maxLookupPages = 100
	maxEmptyPages  = 3
)

// batchAnswer is what one lookup of some ids gave, over all its pages.
type batchAnswer struct {
	// sent is the path and query of its first call.
	sent    string
	failure *Failure
	// first is its first page, with the strictest rules of them all.
	first *Document
	age   time.Duration

	// matches has the elements for each id that has any.
	matches map[string][]gjson.Result
	unclear map[string]unclarity
	// cut is set if it has further elements that were not read.
	cut bool
}

func (a *batchAnswer) status() int {
	if a.failure != nil {
		return a.failure.Status
	}
	return a.first.Status
}

// needsFewerIDs reports whether the answer says nothing about any one of several ids.
func (a *batchAnswer) needsFewerIDs() bool {
	switch a.status() {
	case http.StatusNotFound, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong:
		return true
	}
	return false
}

// mayBlameAnID reports whether one id may have caused a refusal. A timeout, a 429
// or a 503 is about load, which more calls would make worse.
func (a *batchAnswer) mayBlameAnID() bool {
	switch a.status() {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	}
	return a.needsFewerIDs()
}

// element returns the content of one id's document. If that is not decided, a
// lookup of fewer ids may do better than the failure.
func (a *batchAnswer) element(req request) (c Content, failure *Failure, decided bool) {
	matches := a.matches[req.id]
	c = Content{Version: lastVersion.Add(1), Status: http.StatusOK}
	switch {
	case a.failure != nil:
		return c, a.failure, true
	case a.first.Status == http.StatusForbidden:
		c.Status = http.StatusForbidden
	case a.cut && (matches == nil || req.batch.Many):
		return c, req.Upstream.unusable("it cut its answer to a batch short, and gave no link to the rest"), false
	case a.unclear[req.id] != 0:
		return c, req.Upstream.unusable("its answer to a batch spells " + req.batch.Key + " unlike the ids that were asked for"), a.unclear[req.id] == unclearElement
	case req.batch.Many:
		raw := make([]string, len(matches))
		for i, match := range matches {
			raw[i] = match.Raw
		}
		c.Body = "[" + strings.Join(raw, ",") + "]"
	case matches == nil:
		c.Status = http.StatusNotFound
	default:
		c.Body = strings.Clone(matches[0].Raw)
	}
	return c, nil, true
}

// lookUp asks for some ids. req is that of the first. locate is not used for only one.
func (s *Set) lookUp(ctx context.Context, req request, ids []string, locate locator) *batchAnswer {
	if len(ids) > 1 {
		target, err := locate(ids)
		if err != nil {
			failure := req.Upstream.unusable(err.Error())
			if errors.Is(err, ErrTooLong) {
				failure.Status = http.StatusRequestURITooLong
			}
			return &batchAnswer{failure: failure}
		}
		req.Target = target
	}
	// The breaker blames just these ids, unless the whole path is failing. Then
	// ever new sets of ids would look to it like trouble all over the upstream.
	suspect := req.Path
	if s.failingLookups.has(req.lookupKey()) {
		suspect = req.path()
	}
	a := &batchAnswer{sent: req.Path}
	a.failure = s.readPages(ctx, a, req, ids, suspect)
	if !a.mayBlameAnID() {
		s.failingLookups.set(req.lookupKey(), a.failure != nil)
	}
	return a
}

func (r request) lookupKey() cache.Key { return cache.Key{Space: r.Upstream.space, Name: r.path()} }

// readPages follows next links while that is the only way on. Once a page has
// answered some ids for good, asking again for the others is cheaper.
func (s *Set) readPages(ctx context.Context, a *batchAnswer, req request, ids []string, suspect string) *Failure {
	u, batch := req.Upstream, req.batch
	var elements []gjson.Result
	var visited []string
	size, empty := 0, 0
	for {
		visited = append(visited, req.Path)
		page, r, failure := s.getPage(ctx, &req, suspect)
		switch {
		case failure != nil:
			return failure
		case a.first == nil:
			a.first = page
		case page.Status/100 != 2:
			return u.unusable("a later page of its answer to a batch is not there")
		default:
			a.first.rules.restrictTo(&page.rules)
		}
		a.age = max(a.age, initialAge(r.header))
		found, problem := batch.elements(page.Body)
		if problem != "" {
			failure := u.unusable(problem)
			u.recordOutcome(failure)
			return failure
		}
		if elements, empty = append(elements, found...), empty+1; len(found) > 0 {
			empty = 0
		}
		next := nextLink(page)
		a.cut = next != "" || r.status == http.StatusPartialContent
		if !batch.Many {
			// Earlier pages had no match, or they would have been the last.
			a.matches, a.unclear = batch.match(ids, found)
		}
		if next == "" || len(a.matches) > 0 {
			break
		}

		target, err := s.Resolve(req.Target, next)
		repeats := slices.Contains(visited, target.Path)
		if empty > maxEmptyPages || empty > 0 && repeats {
			a.cut = false
			break
		}
		if size += len(page.Body); err != nil || target.Upstream != u || repeats || len(visited) == maxLookupPages || int64(size) > s.options.MaxBody {
			return u.unusable("the pages of its answer to a batch cannot be read to their end")
		}
		req.Target = target
	}
	a.matches, a.unclear = batch.match(ids, elements)
	return nil
}

// getPage follows redirects only within the upstream, whose headers are in the
// keys. It leaves req at the URL that answered.
func (s *Set) getPage(ctx context.Context, req *request, suspect string) (*Document, *reply, *Failure) {
	u := req.Upstream
	for range MaxRedirects {
		d, r, failure := s.get(ctx, *req, nil, suspect)
		if failure != nil || d.Location == "" {
			return d, r, failure
		}
		target, err := s.Resolve(req.Target, d.Location)
		if err != nil {
			return nil, nil, u.unusable(err.Error())
		}
		if target.Upstream != u {
			return nil, nil, u.unusable("it redirected a batch to another upstream")
		}
		req.Target = target
	}
	return nil, nil, u.unusable("it redirected too often")
}

// restrictTo makes r allow no more than other does.
func (r *rules) restrictTo(other *rules) {
	r.noStore, r.private, r.variesByAll = r.noStore || other.noStore, r.private || other.private, r.variesByAll || other.variesByAll
	r.lifetime, r.explicit = min(r.lifetime, other.lifetime), r.explicit || other.explicit
	r.staleWhileRevalidate, r.staleIfError = min(r.staleWhileRevalidate, other.staleWhileRevalidate), min(r.staleIfError, other.staleIfError)
	r.groups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.groups, other.groups))))
}

// nextLink looks where the common formats put the link to the next page.
func nextLink(page *Document) string {
	link := page.Link("next")
	for _, found := range gjson.GetMany(page.Body, "_links.next", "links.next", "next", "view.next", "hydra:view.hydra:next", `\@odata\.nextLink`) {
		link = cmp.Or(link, found.Str, found.Get("href").Str, found.Get("url").Str, found.Get(`\@id`).Str)
	}
	return withoutOptionalQuery(link)
}
