package compose

import (
	"cmp"
	"runtime"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/upstreams"
)

// slot is what fills a hole in one page.
type slot struct {
	part    *projection
	kids    []slot
	failure *upstreams.Failure
	stale   bool
	// resolved stands in for a deferred hole.
	resolved *hole
	// step is set only when explaining.
	step *Step
}

// filling returns the hole that s fills: h, or the one that stands in for it.
func (s *slot) filling(h *hole) *hole { return cmp.Or(s.resolved, h) }

// trail is the documents that led to a redirect's target or to a later page.
type trail struct {
	from      upstreams.Target
	earlier   *trail
	redirects int
	// taken counts the list's elements on earlier pages.
	taken int
}

// walk is one goroutine's pass over what it can fill without waiting.
type walk struct {
	*build
	queue []visit
	wants []want
	// spare is memory for slots. Only the calling goroutine's walk has any.
	spare []slot
}

type visit struct {
	hole  *hole
	slot  *slot
	trail *trail
}

func (w *walk) slots(n int) []slot {
	if n > len(w.spare) {
		return make([]slot, n)
	}
	taken := w.spare[:n:n]
	w.spare = w.spare[n:]
	return taken
}

func (w *walk) fragment(f *fragment, s *slot, t *trail) error {
	if len(f.holes) == 0 {
		return nil
	}
	s.kids = w.slots(len(f.holes))
	for i := range f.holes {
		if err := w.hole(&f.holes[i], &s.kids[i], t); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) hole(h *hole, s *slot, t *trail) error {
	switch h.kind {
	case fetched, batched:
		return w.document(h, s, t)
	case list:
		return w.list(h, s, t)
	case inline:
		return w.fragment(&h.inner, s, nil)
	case deferred:
		s.resolved = new(h.later.resolve(w.build, h))
		if err := w.refusal(s.resolved); err != nil {
			return err
		}
		return w.hole(s.resolved, s, t)
	case broken:
		return w.fail(h, s, h.failure)
	default:
		return nil
	}
}

// list gives s a slot for each element that it takes, and one more for the next page.
func (w *walk) list(h *hole, s *slot, t *trail) error {
	elements, taken, limit := h.inner.holes, 0, h.node.Limit
	if t != nil {
		taken = t.taken
	}
	if h.node.Next != "" && limit > 0 {
		elements = elements[:min(len(elements), limit-taken)]
	}
	taken += len(elements)
	goesOn := h.next != nil && (limit == 0 || taken < limit)

	s.kids = w.slots(len(elements) + 1)[:len(elements)]
	for i := range elements {
		if err := w.hole(&elements[i], &s.kids[i], nil); err != nil {
			return err
		}
	}
	if !goesOn {
		return nil
	}
	s.kids = s.kids[:len(elements)+1]
	next := &s.kids[len(elements)]
	t = &trail{from: h.target, earlier: t, taken: taken}
	for seen := t; seen != nil; seen = seen.earlier {
		if seen.from == h.next.target {
			return w.fail(h.next, next, &upstreams.Failure{Upstream: h.target.Upstream.Name, Kind: upstreams.Unusable, Detail: "its next links go round in a circle"})
		}
	}
	return w.hole(h.next, next, t)
}

// fail ends the build at once if the page cannot do without the hole.
func (w *walk) fail(h *hole, s *slot, failure *upstreams.Failure) error {
	s.failure = failure
	if w.fatal(h, failure) && !w.explaining {
		return w.pageError(h, failure)
	}
	return nil
}

// document queues a link, to be looked up with its siblings.
func (w *walk) document(h *hole, s *slot, t *trail) error {
	if w.documents.Add(1) > int64(w.limits.Fetches) {
		return w.tooManyFetches()
	}
	w.queue = append(w.queue, visit{h, s, t})
	return nil
}

// descend visits what is queued, and all that that leads to.
func (w *walk) descend() error {
	for done := 0; done < len(w.queue); {
		visits := w.queue[done:min(len(w.queue), done+cache.AtOnce)]
		done += len(visits)
		w.findParts(visits)
		for _, v := range visits {
			if err := w.visit(v.hole, v.slot, v.trail); err != nil {
				return err
			}
		}
	}
	clear(w.queue)
	w.queue = w.queue[:0]
	return nil
}

// findParts gives each slot its kept projection, fresh or not.
func (w *walk) findParts(visits []visit) {
	var keys [cache.AtOnce]cache.Key
	var parts [cache.AtOnce]*projection
	for i, v := range visits {
		keys[i] = w.projectionKey(v.hole)
	}
	cache.GetAll(w.cache, keys[:len(visits)], parts[:])
	for i, v := range visits {
		v.slot.part = parts[i]
	}
	readAhead(parts[:len(visits)])
}

// readAhead loads, as GetAll does, what the walk and the renderer are about to need.
func readAhead(parts []*projection) {
	const cacheLine, most = 64, 1024
	var loaded byte
	for _, part := range parts {
		if part == nil {
			continue
		}
		if loaded += byte(part.status); len(part.holes) > 0 {
			loaded += byte(part.holes[0].kind) + byte(len(part.holes[0].target.Owner))
		}
	}
	for _, part := range parts {
		for i := 0; part != nil && i < min(len(part.text), most); i += cacheLine {
			loaded += part.text[i]
		}
	}
	runtime.KeepAlive(loaded)
}

func (w *walk) visit(h *hole, s *slot, t *trail) error {
	if w.usable(s.part) {
		s.part.Touch(w.request.Now)
		return w.enter(h, s, t, s.part)
	}
	s.part = nil
	if w.explaining {
		s.step = w.newStep(h)
	}
	if h.kind == batched {
		w.wants = append(w.wants, want{h, s})
		return nil
	}
	if d := w.set.Kept(w.caller, upstreams.Read{Target: h.target}, w.request.Now); d != nil {
		return w.arrive(h, s, t, upstreams.Result{Document: d})
	}
	if err := w.startWaiting(); err != nil {
		return err
	}
	return w.await(h, s, t, w.begin(h.target))
}

func (b *build) tooManyFetches() error {
	return tooMuch("The page needs more than %d documents; give its lists a limit.", b.limits.Fetches)
}

// arrive goes on from the result of a fetch.
func (w *walk) arrive(h *hole, s *slot, t *trail, result upstreams.Result) error {
	if result.Asked {
		w.asked.Store(true)
	}
	s.step.finish(w.build, result)
	if result.Failure != nil {
		return w.fail(h, s, result.Failure)
	}
	s.stale = result.Stale
	part := w.project(h, result.Document, s.step)
	if part == nil {
		return w.tooManyFetches()
	}
	return w.enter(h, s, t, part)
}

// enter goes on into a document's own holes.
func (w *walk) enter(h *hole, s *slot, t *trail, part *projection) error {
	s.part = part
	switch {
	case part.status >= 400 && !h.node.Optional:
		return w.fail(h, s, upstreams.AnsweredWith(h.target.Upstream.Name, part.status))
	case part.redirect:
		hop := trail{from: h.target, earlier: t, redirects: 1}
		if t != nil {
			hop.redirects, hop.taken = t.redirects+1, t.taken
		}
		if hop.redirects > upstreams.MaxRedirects {
			return w.fail(h, s, &upstreams.Failure{Upstream: h.target.Upstream.Name, Kind: upstreams.Unusable, Detail: "it redirected too often"})
		}
		t = &hop
	case h.view != more:
		t = nil
	}
	return w.fragment(&part.fragment, s, t)
}
