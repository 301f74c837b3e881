package compose

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/upstreams"
)

// batchWindow is how long ids from documents that arrive together may gather.
const batchWindow = 5 * time.Millisecond

// fetch is one document on its way. A page asks for each only once, even if
// the answer may not be kept.
type fetch struct {
	pending *upstreams.Pending
	once    sync.Once
	result  upstreams.Result
}

type fetchKey struct {
	read  upstreams.Read
	batch *upstreams.Batch
}

type batchKey struct {
	node  *screen.Node
	group string
}

// startWaiting is called at each miss. The first, which is on the calling
// goroutine, admits the page or turns it away.
func (b *build) startWaiting() error {
	if b.group != nil {
		return nil
	}
	if b.outdated == nil {
		for i, u := range b.set.All() {
			if b.plan.linked[i].Load() && u.Congested() {
				return overloaded("The upstream " + u.Name + " has too much work waiting.")
			}
		}
	}
	if b.waiting.Add(1) > int64(b.limits.Pages) {
		b.waiting.Add(-1)
		return overloaded("Too many pages are waiting on upstreams.")
	}
	ctx := context.Background()
	if b.request.Tracer != nil {
		ctx = b.request.Tracer.Context()
	}
	ctx, b.cancel = context.WithTimeout(ctx, b.plan.Endpoint.Timeout.Duration-cache.Now().Since(b.request.Now))
	b.group, b.ctx = errgroup.WithContext(ctx)
	b.fetches = map[fetchKey]*fetch{}
	b.checkOldParts()
	b.fetchAhead()
	return nil
}

// checkOldParts revalidates in parallel all outdated parts of the old page, which
// the walk would reach only a level at a time. A personal part must wait until
// a current link leads to it.
func (b *build) checkOldParts() {
	if b.outdated == nil {
		return
	}
	for _, h := range b.outdated.parts {
		if h.kind == fetched && !b.caller.Personal(h.target) && b.keptProjection(h) == nil {
			b.begin(h.read())
		}
	}
}

// fetchAhead starts the lets that need only the request, so that they do not wait for the document that lists them.
func (b *build) fetchAhead() {
	for _, h := range b.outline.ahead {
		if h.kind == deferred {
			h = h.later.resolve(b, &h, &place{})
		}
		if h.kind == fetched && b.keptProjection(&h) == nil {
			b.begin(h.read())
		}
	}
}

func (b *build) begin(read upstreams.Read) *fetch {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.fetches[fetchKey{read: read}]
	if f == nil {
		f = &fetch{pending: b.set.Fetch(b.ctx, b.caller, read, b.request.Now)}
		b.fetches[fetchKey{read: read}] = f
	}
	return f
}

// await goes on from f: here if it is ready, and else on a goroutine of its own,
// so that no level waits for the one above it to be complete.
func (w *walk) await(h *hole, s *slot, at place, f *fetch) error {
	if result, ready := f.pending.Ready(h.node.Shielded()); ready {
		return w.arrive(h, s, at, result)
	}
	b := w.build
	b.fork(func(w *walk) error {
		f.once.Do(func() { f.result = f.pending.Wait(b.ctx) })
		return w.arrive(h, s, at, f.result)
	})
	return nil
}

// fork starts a walk on a goroutine of its own.
func (b *build) fork(begin func(*walk) error) {
	b.group.Go(func() (err error) {
		defer b.plan.survive(&err)
		w := &walk{build: b}
		if err := begin(w); err != nil {
			return err
		}
		return w.flush(true)
	})
}

// flush ends a walk, and looks up the batch elements that it wanted. If siblings
// are arriving on other goroutines, their ids get a moment to join in.
func (w *walk) flush(arrived bool) error {
	for {
		if err := w.descend(); err != nil || len(w.wants) == 0 {
			return err
		}
		if err := w.startWaiting(); err != nil {
			return err
		}
		groups := map[batchKey][]visit{}
		for _, wanted := range w.wants {
			key := batchKey{wanted.hole.node, wanted.hole.element.group}
			groups[key] = append(groups[key], wanted)
		}
		w.wants = nil
		for key, wants := range groups {
			if arrived && key.node.Parent.Within(func(n *screen.Node) bool { return n.Follows() || n.Fetch != nil && n.Vars != nil }) {
				w.lookUpSoon(key, wants)
			} else if err := w.lookUp(wants); err != nil {
				return err
			}
		}
	}
}

func (b *build) lookUpSoon(key batchKey, wants []visit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.gathering == nil {
		b.gathering = map[batchKey][]visit{}
	}
	first := b.gathering[key] == nil
	if b.gathering[key] = append(b.gathering[key], wants...); !first {
		return
	}
	b.fork(func(w *walk) error {
		time.Sleep(batchWindow)
		b.mu.Lock()
		gathered := b.gathering[key]
		delete(b.gathering, key)
		b.mu.Unlock()
		return w.lookUp(gathered)
	})
}

func (w *walk) lookUp(wants []visit) error {
	for i, f := range w.beginBatch(wants) {
		if err := w.await(wants[i].hole, wants[i].slot, wants[i].at, f); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) beginBatch(wants []visit) []*fetch {
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := b.batches[wants[0].hole.node.Batch()]
	all := make([]*fetch, len(wants))
	var fresh []*fetch
	var elements []upstreams.Element
	for i, wanted := range wants {
		key := fetchKey{wanted.hole.read(), batch}
		if b.fetches[key] == nil {
			b.fetches[key] = &fetch{}
			fresh = append(fresh, b.fetches[key])
			elements = append(elements, upstreams.Element{ID: wanted.hole.element.id, Target: wanted.hole.target})
		}
		all[i] = b.fetches[key]
	}
	for i, pending := range b.set.FetchBatch(b.ctx, b.caller, batch, elements, wants[0].hole.element.locate, b.request.Now) {
		fresh[i].pending = pending
	}
	return all
}
