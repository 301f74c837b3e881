package compose

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/upstreams"
)

// Explanation is how a page came about. It holds no header and no credential.
type Explanation struct {
	Endpoint string `json:"endpoint"`
	// Cached is set if a client would have been given a kept page.
	Cached bool `json:"cached"`
	Status int  `json:"status"`
	// Problem is why there is no page, if there is none.
	Problem string  `json:"problem,omitempty"`
	Partial int     `json:"partial,omitempty"`
	Bytes   int     `json:"bytes"`
	TookMS  float64 `json:"took_ms"`
	Fetches []*Step `json:"fetches"`
	// Notes say where expressions met null or failed, and repeat Contradictions.
	Notes []string `json:"notes,omitempty"`
	// Contradictions name the values that are not of their node's type.
	Contradictions []string `json:"-"`
	// Paths says of each path that was read whether it ever matched.
	Paths map[PathUse]bool `json:"-"`
	// Page is the body, for those who may see it.
	Page []byte `json:"-"`
}

// PathUse is a path as one node of the config has it.
type PathUse struct {
	screen.Source
	Path screen.Path
}

// Step is one document behind a page.
type Step struct {
	// Field is where in the page it goes, such as items.photo.
	Field    string `json:"field"`
	Upstream string `json:"upstream"`
	// Method is set for a read by POST.
	Method string `json:"method,omitempty"`
	Path   string `json:"path"`
	// Element is the id that a batch looks up, as in id=7, and Sent the path of the call that asked for it, if one did.
	Element string `json:"element,omitempty"`
	Sent    string `json:"sent,omitempty"`
	// Outcome is hit, miss, revalidated, stale or failed.
	Outcome string `json:"outcome"`
	Status  int    `json:"status,omitempty"`
	// StartMS is from the start of the request.
	StartMS float64 `json:"start_ms"`
	TookMS  float64 `json:"took_ms"`
	// AgeMS is the time since it was fetched or revalidated.
	AgeMS float64 `json:"age_ms"`
	// LastEventMS is the time since an event last evicted it, if one has here.
	LastEventMS *float64 `json:"last_event_ms,omitempty"`
	// Unkept is why it cannot answer the next request.
	Unkept  string `json:"unkept,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Unmatched are the paths that matched nothing in it, each after its field.
	Unmatched []string `json:"unmatched,omitempty"`
	Children  []*Step  `json:"children,omitempty"`

	subject string
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Explain builds the page for r from its documents, fetching those that the
// cache lacks, and goes on past failures.
func (p *Plan) Explain(r *Request) *Explanation {
	e := &Explanation{Endpoint: p.Endpoint.Name(), Status: 200, Fetches: []*Step{}}
	_, e.Cached = p.Lookup(r)
	page, err := p.explain(r, e)
	if err != nil {
		e.Status, e.Problem = err.Status, err.Detail
	} else {
		e.Partial, e.Bytes, e.Page = page.Partial, len(page.Body), page.Body
		e.Contradictions = contradictions(p.Endpoint.Root, page.Body)
		e.Notes = append(e.Notes, e.Contradictions...)
	}
	e.TookMS = milliseconds(cache.Now().Since(r.Now))
	return e
}

func (p *Plan) explain(r *Request, e *Explanation) (*Page, *problem.Error) {
	b, err := p.newBuild(r, new(scratch))
	if err != nil {
		return nil, err
	}
	b.explaining, b.notes = true, &notes{paths: map[PathUse]bool{}}
	defer func() { e.Notes, e.Paths = b.notes.lines, b.notes.paths }()
	top, err := b.gather()
	e.Fetches = appendSteps(e.Fetches, b.outline.holes, nil, top)
	if err != nil {
		return nil, err
	}
	return b.render(top, false)
}

// contradictions names each node once, and quotes no value.
func contradictions(root *screen.Node, page []byte) (found []string) {
	named := map[*screen.Node]bool{}
	root.Visit(gjson.ParseBytes(page), func(n *screen.Node, value gjson.Result) {
		if n.Type == "" && n.Cardinality != screen.List || named[n] {
			return
		}
		if mismatch := n.Mismatch([]byte(value.Raw)); mismatch != "" {
			named[n], found = true, append(found, fmt.Sprintf("%s contradicts its type at %s: it %s", n.Field(), n.Source, mismatch))
		}
	})
	return found
}

// notes collects what an explanation has to say about expressions and paths, each once.
type notes struct {
	mu    sync.Mutex
	lines []string
	paths map[PathUse]bool
}

func (n *notes) addPath(use PathUse, matched bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.paths[use] = n.paths[use] || matched
}

func (n *notes) add(line string) {
	const most = 100
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.lines) < most && !slices.Contains(n.lines, line) {
		n.lines = append(n.lines, line)
	}
}

// appendSteps lists the fetches behind s, whose kids fill holes and then next.
func appendSteps(steps []*Step, holes []hole, next *hole, s *slot) []*Step {
	for i := range s.kids {
		kid, h := &s.kids[i], next
		if i < len(holes) {
			h = &holes[i]
		}
		if kid.scope != nil {
			for j := range kid.scope.bindings {
				let := &kid.scope.bindings[j]
				steps = appendSteps(steps, let.kept.holes, nil, &let.slot)
			}
		}
		switch {
		case kid.resolved != nil:
			steps = appendSteps(steps, nil, kid.resolved, kid)
		case kid.step == nil && kid.failure != nil:
			steps = append(steps, &Step{Field: strings.Join(h.node.Location(), "."), Upstream: kid.failure.Upstream, Outcome: "failed", Problem: kid.failure.ForOperator()})
		case h.kind == list || h.kind == inline || h.kind == scoped:
			steps = appendSteps(steps, h.inner.holes, h.next, kid)
		case kid.step != nil:
			if kid.part != nil {
				kid.step.Children = appendSteps(nil, kid.part.holes, nil, kid)
			}
			steps = append(steps, kid.step)
		}
	}
	return steps
}

func (b *build) newStep(h *hole) *Step {
	step := &Step{
		Field: strings.Join(h.node.Location(), "."), Upstream: h.target.Upstream.Name, Path: h.target.Path, Outcome: "failed",
		StartMS: milliseconds(cache.Now().Since(b.request.Now)), subject: h.target.Subject(),
	}
	if h.kind == batched {
		step.Element = h.node.Batch().Variable + "=" + h.element.id
		step.Path, _, _ = strings.Cut(step.Path, "?")
	} else if h.read().Body != "" {
		step.Method = http.MethodPost
	}
	return step
}

// finish does nothing to a nil step.
func (s *Step) finish(b *build, result upstreams.Result) {
	if s == nil {
		return
	}
	now := cache.Now()
	s.TookMS = max(milliseconds(now.Since(b.request.Now))-s.StartMS, 0)
	if ago, ok := b.cache.LastEviction(s.subject, now); ok {
		s.LastEventMS = new(milliseconds(ago))
	}
	s.Sent = result.Sent
	d := result.Document
	if d == nil {
		s.Status, s.Problem = result.Failure.Status, result.Failure.ForOperator()
		return
	}
	s.Status, s.AgeMS, s.Unkept = d.Status, milliseconds(now.Since(d.Sent)), d.Unkept
	switch {
	case result.Stale:
		s.Outcome, s.Problem = "stale", "it is being revalidated in the background (stale-while-revalidate)"
		if because := result.StaleBecause; because != nil {
			s.Status, s.Problem = because.Status, because.ForOperator()
		}
	case !result.Asked:
		s.Outcome = "hit"
	case d.Revalidated:
		s.Outcome = "revalidated"
	default:
		s.Outcome = "miss"
	}
}
