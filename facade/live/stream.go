package live

import (
	"bufio"
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/coding"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 15 * time.Second
	// writeTimeout drops a listener that has stopped reading.
	writeTimeout = 10 * time.Second
)

// Source is what a listener's page is built from.
type Source struct {
	Plan    *compose.Plan
	Request *compose.Request
	// Changed closes when the config is replaced.
	Changed <-chan struct{}
}

// Stream is one listener.
type Stream struct {
	Conn net.Conn
	// Resolve is asked before each rebuild, so that a new config or a withdrawn
	// key takes effect.
	Resolve func() (Source, *problem.Error)
	// LastID is the id of the event that the listener has, if any.
	LastID string

	sentProblem bool
	wroteAt     time.Time
}

// Serve sends first and then each different page, until the listener leaves,
// ctx ends or the page is no longer theirs to see. A slow listener skips to the
// latest page and holds up only its own goroutine.
func (h *Hub) Serve(ctx context.Context, s *Stream, source Source, first *compose.Page) {
	h.listeners.Add(1)
	defer h.listeners.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = s.Conn.SetWriteDeadline(time.Now()) })()

	s.wroteAt = time.Now()
	page, pause := first, tick
	var failure *problem.Error
	for {
		before, got := s.LastID, cache.Now()
		if s.send(page, failure) != nil || failure != nil && failure.Status < 500 {
			return
		}
		// More changes are on their way. A page that differs only because each
		// answer does, as one with a timestamp, is no reason to hurry.
		if s.LastID != before && (failure != nil || page.Overtaken()) {
			pause = tick
		}
		if failure == nil && source.Plan.Fresh(page, cache.Now()) {
			outdated, stop := h.watch(source.Plan, page)
			s.wait(ctx, cancel, source, outdated, nil)
			stop()
			pause = tick
		} else {
			// Nothing will say when such a page changes, so ask again, ever less often.
			s.wait(ctx, cancel, source, nil, time.After(pause))
			pause = min(2*pause, h.longestPause)
		}
		if ctx.Err() != nil {
			return
		}
		if source, failure = s.Resolve(); failure == nil {
			page, failure = h.current(source.Plan, source.Request, got)
		}
		if ctx.Err() != nil {
			return
		}
	}
}

func (s *Stream) wait(ctx context.Context, cancel func(), source Source, outdated <-chan struct{}, due <-chan time.Time) {
	for {
		select {
		case <-time.After(heartbeat - time.Since(s.wroteAt)):
			if s.write([]byte(":\n\n")) != nil {
				cancel()
			}
			continue
		case <-outdated:
		case <-due:
		case <-source.Changed:
		case <-ctx.Done():
		}
		return
	}
}

// send writes an event, unless the listener has it already. Pages hold no line breaks.
func (s *Stream) send(page *compose.Page, failure *problem.Error) error {
	if failure != nil {
		if s.sentProblem && failure.Status >= 500 {
			return nil
		}
		// The empty id makes sure that a page follows, even the one from before.
		s.sentProblem, s.LastID = true, ""
		document := problem.New(failure.Status, failure.Detail)
		document.Upstream = failure.Upstream
		return s.write([]byte("event: problem\nid:\ndata: "), document.JSON(), []byte("\n\n"))
	}
	id := page.ETag(coding.Identity)
	if strings.Trim(id, `"`) == strings.Trim(s.LastID, `"`) {
		return nil
	}
	s.sentProblem, s.LastID = false, id
	return s.write([]byte("id: "+id+"\ndata: "), page.Body, []byte("\n\n"))
}

func (s *Stream) write(parts ...[]byte) error {
	s.wroteAt = time.Now()
	if err := s.Conn.SetWriteDeadline(s.wroteAt.Add(writeTimeout)); err != nil {
		return err
	}
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(s.Conn)
	for _, part := range parts {
		_, _ = w.Write(part) // Flush reports it
	}
	return w.Flush()
}

// writers let an event leave in one write, without a buffer for each listener.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}
