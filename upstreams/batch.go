package upstreams

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/internal/uri"
)

// MaxRedirects bounds a chain of redirects.
const MaxRedirects = 5

// Batch says how to look up many elements in one call.
type Batch struct {
	// Variable is the template variable that takes the ids.
	Variable string
	// At is the path to the array in the answer, and Key to an element's id.
	At, Key string
	Max     int
	// Many makes an id's document the array of all the elements that match it.
	Many bool
	// Resource is an element's own path, if the config gives it.
	Resource *uri.Template
}

// Element is one id in a batch. Target is the URL that would look it up alone.
type Element struct {
	ID     string
	Target Target
}

// FetchBatch is Fetch for each element, with as few calls as Max allows. Each
// element is kept, shared and evicted by itself. locate returns the URL for some ids.
func (s *Set) FetchBatch(ctx context.Context, caller Caller, batch *Batch, elements []Element, locate func(ids []string) (Target, error), now cache.Instant) []*Pending {
	ctx = context.WithoutCancel(ctx)
	all := make([]*Pending, len(elements))
	var claims []claim
	var signature string
	for i, element := range elements {
		if i == 0 {
			signature = s.signature(batch, element.Target)
		}
		req := caller.request(Read{Target: element.Target})
		// The ids differ from call to call, so the breaker knows a batch by its path.
		p := &Pending{set: s, req: req, key: req.cacheKey(), now: now, suspect: req.path()}
		p.key.Name += signature
		p.policyKey = cache.Key{Space: p.key.Space, Name: p.suspect + req.key + signature}
		p.run = func(fill *cache.Fill[outcome]) {
			s.fillBatch(ctx, batch, []claim{{id: element.ID, pending: p, fill: fill}}, locate)
		}
		if all[i] = p; p.join() {
			claims = append(claims, claim{id: element.ID, pending: p, fill: p.fill})
		}
	}
	for chunk := range slices.Chunk(claims, batch.Max) {
		go s.fillBatch(ctx, batch, chunk, locate)
	}
	return all
}

// signature keeps elements apart from whole documents, and from elements that
// were cut or watched by other rules. A reload may change those of another upstream.
func (s *Set) signature(b *Batch, lookup Target) string {
	signature := "\x03" + b.At + "\x03" + b.Key
	if b.Resource != nil {
		signature += "\x03" + b.Resource.String()
	}
	for u, rule := range s.rulesFor(lookup) {
		if u != lookup.Upstream {
			signature += "\x03" + u.ruleSubject(rule)
		}
	}
	return signature
}

// claim is an element whose fill this batch leads.
type claim struct {
	id      string
	pending *Pending
	fill    *cache.Fill[outcome]
	watch   *cache.Watch
}

func (s *Set) fillBatch(ctx context.Context, batch *Batch, claims []claim, locate func([]string) (Target, error)) {
	// All wait before any begins, so a begun fill never waits for another.
	for _, c := range claims {
		c.fill.AwaitTurn()
	}
	for i, c := range claims {
		req := c.pending.req
		claims[i].watch = c.fill.Begin(req.Upstream.source(), exactSubject(req.Subject()))
		defer claims[i].watch.Close()
	}
	for len(claims) > 0 {
		claims = s.lookUp(ctx, batch, claims, locate)
	}
}

// lookUp makes one call and finishes the claims that it answers. It returns
// the others if the upstream cut its answer into pages, always fewer than it took.
func (s *Set) lookUp(ctx context.Context, batch *Batch, claims []claim, locate func([]string) (Target, error)) (rest []claim) {
	ids := make([]string, len(claims))
	for i, c := range claims {
		ids[i] = c.id
	}
	req := claims[0].pending.req
	answer, r, failure := s.getBatch(ctx, req, ids, locate)
	var found map[string]gjson.Result
	if failure == nil {
		found, failure = batch.index(req.Upstream, answer)
	}
	if failure != nil {
		for _, c := range claims {
			c.fill.Finish(outcome{failure: failure})
		}
		return nil
	}

	sample := slices.IndexFunc(ids, func(id string) bool { return found[id].Exists() })
	missing := slices.ContainsFunc(ids, func(id string) bool { return !found[id].Exists() })
	paged := sample >= 0 && missing && hasNextPage(answer)
	for _, c := range claims {
		d := &Document{Content: Content{Version: lastVersion.Add(1), Status: http.StatusNotFound}, rules: answer.rules}
		d.rules.etag, d.rules.lastModified = "", ""
		lookup := c.pending.req.Target
		element, ok := found[c.id]
		var subjects []string
		switch {
		case ok:
			d.Status, d.Body = http.StatusOK, strings.Clone(element.Raw)
			d.resources = s.findResources(lookup, d.Body, nil)
			subjects = s.elementSubjects(batch, lookup, c.id, element)
		case paged:
			rest = append(rest, c)
			continue
		default:
			if answer.Status == http.StatusForbidden {
				d.Status = answer.Status
			}
			var siblings []Target
			if sample >= 0 {
				siblings = s.ownURLs(batch, lookup, ids[sample], found[ids[sample]])
			}
			subjects = s.absenceSubjects(batch, lookup, c.id, siblings)
		}
		for _, subject := range subjects {
			c.watch.Add(subject)
		}
		s.store(d, c.pending.req, c.pending.key, c.watch, initialAge(r.header), c.fill.Superseded())
		c.fill.Finish(fetched(d, c.watch))
	}
	return rest
}

// hasNextPage looks where the common formats put their next link.
func hasNextPage(answer *Document) bool {
	links := gjson.GetMany(answer.Body, "_links.next", "links.next", "next", "view.next", "hydra:view.hydra:next")
	return answer.Link("next") != "" || slices.ContainsFunc(links, func(link gjson.Result) bool { return link.IsObject() || link.Str != "" })
}

// getBatch follows redirects only within the upstream, whose headers are in the keys.
func (s *Set) getBatch(ctx context.Context, req request, ids []string, locate func([]string) (Target, error)) (*Document, *reply, *Failure) {
	u, suspect := req.Upstream, req.path()
	target, err := locate(ids)
	for range MaxRedirects {
		if err != nil {
			return nil, nil, u.unusable(err.Error())
		}
		if target.Upstream != u {
			return nil, nil, u.unusable("it redirected a batch to another upstream")
		}
		req.Target = target
		d, r, failure := s.get(ctx, req, nil, suspect)
		if failure != nil || d.Location == "" {
			return d, r, failure
		}
		target, err = s.Resolve(target, d.Location)
	}
	return nil, nil, u.unusable("it redirected too often")
}

func (b *Batch) index(u *Upstream, answer *Document) (map[string]gjson.Result, *Failure) {
	found := map[string]gjson.Result{}
	array := gjson.Get(answer.Body, b.At)
	// HAL leaves an empty _embedded out, so nothing there means no matches.
	if array.Type != gjson.Null && !array.IsArray() {
		return nil, u.unusable("its answer to a batch has no array at " + b.At)
	}
	for _, element := range array.Array() {
		id := Text(element.Get(b.Key))
		if _, seen := found[id]; !seen {
			found[id] = element
		}
	}
	if _, keyless := found[""]; keyless && len(found) == 1 && found[""].IsObject() {
		return nil, u.unusable("no element of its answer to a batch has " + b.Key)
	}
	return found, nil
}

// Text returns a JSON value as it goes into a URL. A number keeps its digits.
func Text(value gjson.Result) string {
	switch value.Type {
	case gjson.String:
		return value.Str
	case gjson.Null:
		return ""
	default:
		return value.Raw
	}
}

// lookupSubjects returns what evicts an element whose own URL is unknown. Any
// event of the upstream may be about it, unless a rule says which ones are.
func (s *Set) lookupSubjects(lookup Target) []string {
	subjects := lookup.itemsAbove([]string{lookup.Subject()})
	for u, rule := range s.rulesFor(lookup) {
		if u == lookup.Upstream && len(rule.When.Names) > 0 {
			return subjects
		}
	}
	return append(subjects, lookup.Upstream.wholeSubject())
}

// absenceSubjects returns what evicts the fact that an id has no further match:
// the batch's URL, and the collection in which a match would appear.
func (s *Set) absenceSubjects(batch *Batch, lookup Target, id string, siblings []Target) []string {
	if batch.Resource != nil {
		path, _ := batch.Resource.Expand(func(string) []string { return []string{id} }) // it has been parsed
		if target, err := lookup.Upstream.Target(path); err == nil {
			siblings = append(slices.Clip(siblings), target)
		}
	}
	if len(siblings) == 0 {
		return s.lookupSubjects(lookup)
	}
	subjects := lookup.itemsAbove([]string{lookup.Subject()})
	for _, sibling := range siblings {
		subjects = append(subjects, sibling.parentSubject())
	}
	return subjects
}

// elementSubjects returns what evicts an element, besides an event for the
// batch's own URL. One whose own URL is known does not go with its siblings.
func (s *Set) elementSubjects(batch *Batch, lookup Target, id string, element gjson.Result) []string {
	own := s.ownURLs(batch, lookup, id, element)
	whole := lookup.Subject()
	if len(own) == 0 {
		return s.lookupSubjects(lookup)
	}
	var subjects []string
	for _, target := range own {
		subjects = target.itemsAbove(append(subjects, target.Subject()))
	}
	// A lookup such as /products/batch lies below the elements' collection, which is no item.
	collection := exactSubject(own[0].parentSubject())
	subjects = append(subjects, slices.DeleteFunc(lookup.itemsAbove(nil), func(above string) bool { return above == collection })...)
	// Siblings' events reach the batch's URL as their parent, or by a rule.
	viaSiblings := own[0].parentSubject() == whole
	ownPath, _ := own[0].Reference()
	for u, rule := range s.rulesFor(lookup) {
		if _, ok := rule.When.Match(ownPath, nil); ok && u == own[0].Upstream {
			viaSiblings = true
		} else {
			subjects = append(subjects, u.ruleSubject(rule))
		}
	}
	if !viaSiblings {
		subjects = append(subjects, whole)
	}
	return subjects
}

// ownURLs finds an element's URL by the config's resource, by its self link, or
// by a rule for the batch whose one variable is the batch's.
func (s *Set) ownURLs(batch *Batch, lookup Target, id string, element gjson.Result) (own []Target) {
	add := func(target Target, err error) {
		if err == nil && target.Subject() != lookup.Subject() {
			own = append(own, target)
		}
	}
	template := batch.Resource
	if template == nil {
		for _, path := range []string{"_links.self.href", "links.self.href", "links.self", `\@id`} {
			if link := element.Get(path); link.Type == gjson.String {
				// Of a template, only an optional query still names one resource.
				if self, _, _ := strings.Cut(link.Str, "{?"); !strings.Contains(self, "{") {
					add(s.Resolve(lookup, self))
				}
				return own
			}
		}
		for u, rule := range s.rulesFor(lookup) {
			if u == lookup.Upstream && slices.Equal(rule.When.Names, []string{batch.Variable}) {
				template, _ = uri.ParseTemplate(rule.When.String()) // every pattern is a template
			}
		}
	}
	if template == nil {
		return nil
	}
	// A variable may mean the element's field or the id that found it: watch both.
	for _, fieldFirst := range []bool{true, false} {
		complete := true
		path, err := template.Expand(func(name string) []string {
			value := Text(element.Get(name))
			if name == batch.Variable && (value == "" || !fieldFirst) {
				value = id
			}
			complete = complete && value != ""
			return []string{value}
		})
		if err == nil && complete {
			add(lookup.Upstream.Target(path))
		}
	}
	return slices.Compact(own)
}
