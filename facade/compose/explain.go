package compose

import (
	"strings"
	"time"

	"github.com/portico-bff/portico/cache"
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
	// Page is the body, for those who may see it.
	Page []byte `json:"-"`
}

// Step is one document behind a page.
type Step struct {
	// Field is where in the page it goes, such as items.photo.
	Field    string `json:"field"`
	Upstream string `json:"upstream"`
	Path     string `json:"path"`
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
	}
	e.TookMS = milliseconds(cache.Now().Since(r.Now))
	return e
}

func (p *Plan) explain(r *Request, e *Explanation) (*Page, *problem.Error) {
	b, err := p.newBuild(r)
	if err != nil {
		return nil, err
	}
	b.explaining, b.scratch = true, new(scratch)
	top, err := b.gather()
	e.Fetches = appendSteps(e.Fetches, b.outline.holes, nil, top)
	if err != nil {
		return nil, err
	}
	return b.render(top, false)
}

// appendSteps lists the fetches behind s, whose kids fill holes and then next.
func appendSteps(steps []*Step, holes []hole, next *hole, s *slot) []*Step {
	for i := range s.kids {
		kid, h := &s.kids[i], next
		if i < len(holes) {
			h = &holes[i]
		}
		switch h = kid.filling(h); {
		case h.kind == list || h.kind == inline:
			steps = appendSteps(steps, h.inner.holes, h.next, kid)
		case kid.step == nil && kid.failure != nil:
			steps = append(steps, &Step{Field: strings.Join(h.node.Location(), "."), Upstream: kid.failure.Upstream, Outcome: "failed", Problem: kid.failure.ForOperator()})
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
	return &Step{
		Field: strings.Join(h.node.Location(), "."), Upstream: h.target.Upstream.Name, Path: h.target.Path, Outcome: "failed",
		StartMS: milliseconds(cache.Now().Since(b.request.Now)), subject: h.target.Subject(),
	}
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
	d := result.Document
	if d == nil {
		s.Status, s.Problem = result.Failure.Status, result.Failure.Detail
		return
	}
	s.Status, s.AgeMS, s.Unkept = d.Status, milliseconds(now.Since(d.Sent)), d.Unkept
	switch {
	case result.Stale:
		s.Outcome = "stale"
	case !result.Asked:
		s.Outcome = "hit"
	case d.Revalidated:
		s.Outcome = "revalidated"
	default:
		s.Outcome = "miss"
	}
}
