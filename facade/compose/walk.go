package compose

import (
	"errors"
	"runtime"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/upstreams"
)

// slot is what fills a hole in one page.
type slot struct {
	part    *projection
	kids    []slot
	failure *upstreams.Failure
	stale   bool
	// chosen is set on an element that an ordered list has kept.
	chosen bool
	// assembly is a list that was kept whole, and assemble is set on one that should be.
	assemble bool
	assembly *assembly
	// resolved stands in for a deferred hole, and fills the only kid.
	resolved *hole
	// scope is that of a scoped hole, ranking that of an ordered list, and candidate that of its element.
	scope     *scope
	ranking   *ranking
	candidate *candidate
	// step is set only when explaining.
	step *Step
}

// place is what a hole inherits from those that led to it.
type place struct {
	scope *scope
	// join is what waits for the hole, if anything does before the page is rendered.
	join *join
	// These last only as far as the list or the element that they are for.
	trail     *trail
	reading   *locator
	ranking   *ranking
	candidate *candidate
}

// trail is the documents that led to a redirect's target or to a later page.
type trail struct {
	from      upstreams.Read
	earlier   *trail
	redirects int
	// taken counts the list's elements on earlier pages.
	taken int
	// empty counts the pages in a row, up to from, that had no element.
	empty int
}

// walk is one goroutine's pass over what it can fill without waiting.
type walk struct {
	*build
	queue []visit
	wants []visit
	// spare is memory for slots. Only the calling goroutine's walk has any.
	spare []slot
}

type visit struct {
	hole *hole
	slot *slot
	at   place
}

func (w *walk) slots(n int) []slot {
	if n > len(w.spare) {
		w.holes.Add(int64(n))
		return make([]slot, n)
	}
	taken := w.spare[:n:n]
	w.spare = w.spare[n:]
	return taken
}

// holeText is how many bytes of limits.page a hole counts as, before its value is known.
const holeText = 16

// crowded refuses a page before its slots take many times the memory that its text may.
func (b *build) crowded() error {
	if most := max(1<<20, int64(b.limits.Page)/holeText); b.holes.Load() > most {
		return tooMuch("The page needs more than %d links and computed values; give its lists a limit.", most)
	}
	return nil
}

func (w *walk) fragment(f *fragment, s *slot, at place) error {
	if len(f.holes) == 0 {
		return nil
	}
	if err := w.crowded(); err != nil {
		return err
	}
	if len(f.text) > 0 {
		at = place{scope: at.scope, join: at.join}
	}
	s.kids = w.slots(len(f.holes))
	for i := range f.holes {
		if err := w.hole(&f.holes[i], &s.kids[i], at); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) hole(h *hole, s *slot, at place) error {
	switch h.kind {
	case fetched, batched:
		return w.document(h, s, at)
	case computed:
		if at.join == nil {
			return w.start(h.node.Expr.Lets, at.scope) // it is worked out as the page is rendered
		}
		return w.knowing(h.formula.Lets, at, func(*walk) error { return nil })
	case list:
		if w.assembled(h, s, at) {
			return w.start(s.assembly.lets, at.scope)
		}
		if h.ordered && at.ranking == nil {
			return w.orderedList(h, s, at)
		}
		return w.list(h, s, at)
	case inline:
		return w.fragment(&h.inner, s, at)
	case scoped:
		s.scope = w.newScope(h, at.scope)
		if at.scope = s.scope; h.names.ordered {
			return w.judge(h, s, at)
		}
		if at.candidate != nil {
			return w.fragment(&h.inner, s, at) // it may not be chosen, so no let is sure to be read
		}
		return w.scopedFragment(h, s, at)
	case deferred:
		if lets := h.later.lets(h.node); lets != nil {
			return w.resolveKnowing(lets, h, s, at)
		}
		return w.resolve(h, s, at)
	case broken:
		return w.fail(h, s, h.failure)
	default:
		return nil
	}
}

func (w *walk) scopedFragment(h *hole, s *slot, at place) error {
	if err := w.start(h.node.Eager, at.scope); err != nil {
		return err
	}
	return w.fragment(&h.inner, s, at)
}

func (w *walk) resolveKnowing(lets []*screen.Let, h *hole, s *slot, at place) error {
	return w.knowing(lets, at, func(w *walk) error { return w.resolve(h, s, at) })
}

func (w *walk) resolve(h *hole, s *slot, at place) error {
	s.resolved, s.kids = new(h.later.resolve(w.build, h, &at)), w.slots(1)
	if _, fetch := h.later.(*address); fetch {
		if err := w.refusal(s.resolved); err != nil {
			return err
		}
	}
	return w.hole(s.resolved, &s.kids[0], at)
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
func (w *walk) document(h *hole, s *slot, at place) error {
	if w.documents.Add(1) > int64(w.limits.Fetches) {
		return w.tooManyFetches()
	}
	if h.view == more && at.trail.passed(h.read()) {
		if at.trail.empty > 0 {
			s.part = &noDocument // an empty page that links back is the last
			return nil
		}
		return w.fail(h, s, unusable(h.target.Upstream, errors.New("its next links go round in a circle")))
	}
	at.join.add()
	w.queue = append(w.queue, visit{h, s, at})
	if at.candidate != nil {
		return nil
	}
	// Below a when or a case, this is where a let turns out to be needed.
	return w.start(h.node.NeedsIfShown, at.scope)
}

// descend visits what is queued, and all that that leads to.
func (w *walk) descend() error {
	for done := 0; done < len(w.queue); {
		visits := w.queue[done:min(len(w.queue), done+cache.AtOnce)]
		done += len(visits)
		w.findParts(visits)
		for _, v := range visits {
			if err := w.visit(v.hole, v.slot, v.at); err != nil {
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

const cacheLine = 64

// readAhead loads, as GetAll does, what the walk and the renderer are about to need.
func readAhead(parts []*projection) {
	const most = 1024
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

func (w *walk) visit(h *hole, s *slot, at place) error {
	if w.usable(s.part) {
		s.part.Touch(w.request.Now)
		return w.leave(at.join, w.enter(h, s, at, s.part))
	}
	s.part = nil
	if w.explaining {
		s.step = w.newStep(h)
	}
	if h.kind == batched {
		w.wants = append(w.wants, visit{h, s, at})
		return nil
	}
	if d := w.set.Kept(w.caller, h.read(), w.request.Now); d != nil {
		return w.arrive(h, s, at, upstreams.Result{Document: d})
	}
	if err := w.startWaiting(); err != nil {
		return err
	}
	return w.await(h, s, at, w.begin(h.read()))
}

func (b *build) tooManyFetches() error {
	return tooMuch("The page needs more than %d documents; give its lists a limit.", b.limits.Fetches)
}

// arrive goes on from the result of a fetch.
func (w *walk) arrive(h *hole, s *slot, at place, result upstreams.Result) error {
	if result.Asked {
		w.asked.Store(true)
	}
	s.step.finish(w.build, result)
	if result.Failure != nil {
		return w.leave(at.join, w.fail(h, s, result.Failure))
	}
	s.stale = result.Stale
	part := w.project(h, result.Document, s.step)
	if part == nil {
		return w.tooManyFetches()
	}
	return w.leave(at.join, w.enter(h, s, at, part))
}

// enter goes on into a document's own holes.
func (w *walk) enter(h *hole, s *slot, at place, part *projection) error {
	s.part = part
	switch {
	case part.status >= 400 && !h.node.Optional:
		return w.fail(h, s, upstreams.AnsweredWith(h.target.Upstream.Name, part.status))
	case part.redirect:
		hop := trail{redirects: 1}
		if t := at.trail; t != nil {
			hop = *t
			hop.redirects++
		}
		if hop.redirects > upstreams.MaxRedirects {
			return w.fail(h, s, &upstreams.Failure{Upstream: h.target.Upstream.Name, Kind: upstreams.Unusable, Detail: "it redirected too often"})
		}
		at.trail = &hop
	case h.view != more:
		at.trail, at.ranking = nil, nil
	}
	return w.fragment(&part.fragment, s, at)
}
