package upstreams

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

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

// locator returns the URL that looks up some ids.
type locator = func(ids []string) (Target, error)

// FetchBatch is Fetch for each element, with as few calls as Max allows. Each
// element is kept, shared and evicted by itself. locate returns the URL for some ids.
func (s *Set) FetchBatch(ctx context.Context, caller Caller, batch *Batch, elements []Element, locate locator, now cache.Instant) []*Pending {
	ctx = context.WithoutCancel(ctx)
	all := make([]*Pending, len(elements))
	var claims []claim
	var signature string
	for i, element := range elements {
		if i == 0 {
			signature = s.signature(batch, element.Target)
		}
		req := caller.request(Read{Target: element.Target})
		req.batch, req.id = batch, element.ID
		p := &Pending{set: s, req: req, key: req.cacheKey(), now: now}
		p.key.Name += signature
		p.policyKey = cache.Key{Space: p.key.Space, Name: req.path() + req.key + signature}
		p.run = func(fill *cache.Fill[outcome]) { s.fill(ctx, req, p.key, fill, true) }
		switch all[i] = p; {
		case !p.join():
		case s.badIDs.has(p.key):
			go p.run(p.fill)
		default:
			claims = append(claims, claim{req: req, key: p.key, fill: p.fill})
		}
	}
	for chunk := range slices.Chunk(claims, batch.Max) {
		go s.fillBatch(ctx, chunk, locate, true)
	}
	return all
}

// claim is an element whose fill this batch leads.
type claim struct {
	req   request
	key   cache.Key
	fill  *cache.Fill[outcome]
	watch *cache.Watch
	// split is set once a lookup that held it has been refused.
	split bool
}

// hopelessParts is how many parts of a batch must be refused, with none answered,
// before the fault is taken to be the upstream's and no id's.
const hopelessParts = 4

// fillBatch finishes every claim. One bad id can make a service refuse a whole
// lookup, so a refused one is halved until that id stands alone.
func (s *Set) fillBatch(ctx context.Context, claims []claim, locate locator, wanted bool) {
	// All wait before any begins, so a begun fill never waits for another.
	for _, c := range claims {
		c.fill.AwaitTurn()
	}
	for i, c := range claims {
		watch := c.fill.Begin(c.req.Upstream.source(), exactSubject(c.req.Subject()))
		defer watch.Close()
		if claims[i].watch = watch; wanted {
			watch.Wanted()
		}
	}

	var anyAnswered atomic.Bool
	for parts := [][]claim{claims}; len(parts) > 0; {
		answers, rest := make([]*batchAnswer, len(parts)), make([][][]claim, len(parts))
		var calls sync.WaitGroup
		for i, part := range parts {
			calls.Go(func() {
				answers[i] = s.lookUp(ctx, part[0].req, idsOf(part), locate)
				if answers[i].status()/100 == 2 {
					anyAnswered.Store(true)
				}
				if len(part) == 1 || !answers[i].mayBlameAnID() {
					rest[i], answers[i] = s.finishClaims(part, answers[i]), nil
				}
			})
		}
		calls.Wait()
		for i, refusal := range answers {
			switch {
			case refusal == nil:
			case !anyAnswered.Load() && len(parts) >= hopelessParts && !refusal.needsFewerIDs():
				s.failingLookups.set(claims[0].req.lookupKey(), true)
				s.finishClaims(parts[i], refusal)
			default:
				for j := range parts[i] {
					parts[i][j].split = true
				}
				rest[i] = halves(parts[i])
			}
		}
		parts = slices.Concat(rest...)
	}
}

func idsOf(claims []claim) []string {
	ids := make([]string, len(claims))
	for i, c := range claims {
		ids[i] = c.req.id
	}
	return ids
}

func halves(claims []claim) [][]claim { return slices.Collect(slices.Chunk(claims, (len(claims)+1)/2)) }

// finishClaims finishes those that the answer decides, and returns the lookups
// that the others need. Each of those has fewer ids than this one had.
func (s *Set) finishClaims(claims []claim, answer *batchAnswer) (rest [][]claim) {
	if c := claims[0]; len(claims) == 1 {
		s.badIDs.set(c.key, answer.mayBlameAnID() && (c.split || s.badIDs.has(c.key)))
	}
	var siblings []Target
	if i := slices.IndexFunc(claims, func(c claim) bool { return answer.matches[c.req.id] != nil }); i >= 0 {
		req := claims[i].req
		siblings = s.ownURLs(req.batch, req.Target, req.id, answer.matches[req.id][0])
	}
	var undecided []claim
	for _, c := range claims {
		content, failure, decided := answer.element(c.req)
		switch {
		case !decided && len(claims) > 1:
			undecided = append(undecided, c)
		case failure != nil:
			c.fill.Finish(outcome{failure: failure, sent: answer.sent})
		default:
			d := &Document{Content: content, rules: answer.first.rules, resources: s.findResources(c.req.Target, content.Body, nil)}
			d.rules.etag, d.rules.lastModified = "", ""
			for _, subject := range s.matchSubjects(c.req.batch, c.req.Target, c.req.id, answer.matches[c.req.id], siblings) {
				c.watch.Add(subject)
			}
			s.store(d, c.req, c.key, c.watch, answer.age, c.fill.Superseded())
			o := fetched(d, c.watch)
			o.sent = answer.sent
			c.fill.Finish(o)
		}
	}
	switch len(undecided) {
	case 0:
		return nil
	case len(claims):
		return halves(undecided)
	}
	return [][]claim{undecided}
}
