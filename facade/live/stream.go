package live

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/coding"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/outflow"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	// heartbeat keeps a quiet stream open. OkHttp gives up after 10 s of silence by default.
	heartbeat = 5 * time.Second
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
	// Outflow counts a page while it is being sent.
	Outflow *outflow.Budget
	// Resolve is asked before each rebuild, so that a new config or a withdrawn
	// key takes effect.
	Resolve func() (Source, *problem.Error)
	// LastID is the id of the event that the listener has, if any.
	LastID string

	sentProblem bool
	// writing guards Conn against the heartbeat, which has its own goroutine so
	// that it goes on during a slow rebuild.
	writing sync.Mutex
	beats   *time.Ticker
}

// MayPass reports whether a failure may be over later, so that a stream goes on after it.
func MayPass(failure *problem.Error) bool {
	return failure.Status >= 500 || failure.Status == http.StatusTooManyRequests
}

// Serve sends page, or failure in its place, and then each different page, until the listener leaves,
// ctx ends or the page is no longer theirs to see. A slow listener skips to the
// latest page and holds up only its own goroutine.
func (h *Hub) Serve(ctx context.Context, s *Stream, source Source, page *compose.Page, failure *problem.Error) {
	h.listeners.Add(1)
	defer h.listeners.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = s.Conn.SetWriteDeadline(time.Now()) })()

	s.beats = time.NewTicker(heartbeat)
	defer s.beats.Stop()
	go s.beat(ctx, cancel)

	pause := tick
	for {
		before, got := s.LastID, cache.Now()
		if s.send(page, failure) != nil || failure != nil && !MayPass(failure) {
			return
		}
		// More changes are on their way. A page that differs only because each
		// answer does, as one with a timestamp, is no reason to hurry.
		if s.LastID != before && (failure != nil || page.Overtaken()) {
			pause = tick
		}
		if failure == nil && source.Plan.Fresh(page, cache.Now()) {
			outdated, stop := h.watch(source.Plan, page)
			source.wait(ctx, outdated, nil)
			stop()
			pause = tick
		} else {
			// Nothing will say when such a page changes, so ask again, ever less often.
			if failure != nil && failure.Status == http.StatusTooManyRequests {
				pause = max(pause, failure.RetryAfter)
			}
			source.wait(ctx, nil, time.After(pause))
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

func (s Source) wait(ctx context.Context, outdated <-chan struct{}, due <-chan time.Time) {
	select {
	case <-outdated:
	case <-due:
	case <-s.Changed:
	case <-ctx.Done():
	}
}

// beat writes a comment whenever the stream has been quiet, and cancels it if that fails.
func (s *Stream) beat(ctx context.Context, cancel func()) {
	defer cancel()
	for {
		select {
		case <-s.beats.C:
			if s.write([]byte(":\n\n")) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// send writes an event, unless the listener has it already. Pages hold no line breaks.
func (s *Stream) send(page *compose.Page, failure *problem.Error) error {
	if failure != nil {
		if s.sentProblem && MayPass(failure) {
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
	if len(page.Body) > outflow.Small {
		defer s.Outflow.Hold(s.Conn, page.Body).Close()
	}
	return s.write([]byte("id: "+id+"\ndata: "), page.Body, []byte("\n\n"))
}

func (s *Stream) write(parts ...[]byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.beats.Reset(heartbeat)
	if err := s.Conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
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
