package facade

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/portico-bff/portico/internal/linger"
	"github.com/portico-bff/portico/internal/problem"
)

const (
	// slowestUpload, in bytes a second, is a phone on a poor connection.
	slowestUpload = 32 << 10
	// smallUpload is the size up to which a body counts as part of its
	// connection's cost, so that large ones cannot shut out ordinary writes.
	smallUpload = 32 << 10
	// stalledUpload is how long a client may take over smallUpload bytes while others wait for its room.
	stalledUpload = 2 * time.Second

	// chunked is fasthttp's Content-Length for a body of unknown size.
	chunked = -1
	// tooLargeMark takes the place of a Content-Length past the limit.
	tooLargeMark = "Portico-Too-Large"
)

// uploads reads one port's request bodies, when a handler asks and there is room.
type uploads struct {
	maxBody  int
	patience time.Duration
	room     *semaphore.Weighted
	// used is in bytes, and waiting counts the requests in line for room.
	used, waiting atomic.Int64
}

// newUploads returns room for total bytes, which must be at least maxBody.
func newUploads(maxBody, total int, patience time.Duration) *uploads {
	return &uploads{maxBody: maxBody, patience: patience, room: semaphore.NewWeighted(int64(total))}
}

// attach makes the server leave bodies unread.
func (u *uploads) attach(server *fasthttp.Server) {
	server.StreamRequestBody, server.HeaderReceived = true, u.headerReceived
	handle := server.Handler
	server.Handler = func(request *fasthttp.RequestCtx) {
		handle(request)
		if request.Request.IsBodyStream() && !request.Hijacked() {
			discardUnread(request)
		}
	}
}

func (u *uploads) headerReceived(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	// fasthttp waits for this much of a body before it calls the handler. Zero would mean its default.
	settings := fasthttp.RequestConfig{MaxRequestBodySize: 1}
	switch size := h.ContentLength(); {
	case size > u.maxBody:
		// The refusal must not wait even for that.
		h.SetContentLength(0)
		h.Del(fiber.HeaderExpect)
		h.Set(tooLargeMark, "true")
	case size > 0 || size == chunked:
		settings.ReadTimeout = u.timeFor(size)
	}
	return settings
}

func (u *uploads) timeFor(size int) time.Duration {
	return u.patience + time.Duration(u.mostOf(size))*time.Second/slowestUpload
}

// mostOf returns the most that a body with this Content-Length may hold.
func (u *uploads) mostOf(size int) int {
	if size == chunked {
		return u.maxBody
	}
	return size
}

func markedTooLarge(r *fasthttp.Request) bool {
	return r.IsBodyStream() && r.Header.Peek(tooLargeMark) != nil
}

func (u *uploads) tooLarge() *problem.Error {
	return &problem.Error{Status: http.StatusRequestEntityTooLarge, Detail: "The body is larger than " + humanize.IBytes(uint64(u.maxBody)) + "."}
}

// discardUnread lets the answer reach a client that is still sending. fasthttp
// skips a small body itself, but would reset the connection under a large one.
func discardUnread(request *fasthttp.RequestCtx) {
	if size := request.Request.Header.ContentLength(); size != chunked && size <= smallUpload && !markedTooLarge(&request.Request) {
		return
	}
	request.Response.SetConnectionClose()
	request.HijackSetNoResponse(true)
	request.Hijack(func(conn net.Conn) { linger.Answer(conn, &request.Response) })
}

// read returns the request's body as it was sent, and the bytes to free when it
// is no longer needed, even after an error.
func (u *uploads) read(request *fasthttp.RequestCtx) (body []byte, reserved int, refused *problem.Error) {
	stream, size := request.RequestBodyStream(), request.Request.Header.ContentLength()
	if markedTooLarge(&request.Request) {
		return nil, 0, u.tooLarge()
	}
	if stream == nil {
		return nil, 0, nil
	}
	// A client earns its room by sending the first part.
	body, err := io.ReadAll(io.LimitReader(stream, smallUpload+1))
	if err == nil && len(body) > smallUpload && len(body) <= u.maxBody {
		most := u.mostOf(size)
		if !u.reserve(most) {
			return nil, 0, &problem.Error{Status: http.StatusServiceUnavailable, Detail: "Too many large requests are in progress.", RetryAfter: time.Second}
		}
		body, err = u.readRest(request, body, size)
		reserved = min(cap(body), most)
		u.free(most - reserved)
	}
	switch {
	case len(body) > u.maxBody:
		return nil, reserved, u.tooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, reserved, serverProblem(http.StatusRequestTimeout)
	case err != nil || len(body) < size:
		return nil, reserved, serverProblem(http.StatusBadRequest)
	}
	_ = request.Request.CloseBodyStream() // this only marks it as read
	return body, reserved, nil
}

// readRest appends to body until the end, or until it has passed the limit.
func (u *uploads) readRest(request *fasthttp.RequestCtx, body []byte, size int) ([]byte, error) {
	conn := request.Conn()
	// The wait for room was not the client's fault.
	if err := conn.SetReadDeadline(time.Now().Add(u.timeFor(size))); err != nil {
		return body, err
	}
	var progress atomic.Int64
	defer u.watch(conn, &progress)()
	body = slices.Grow(body, max(size-len(body), 0)+1)
	for len(body) <= u.maxBody {
		body = slices.Grow(body, 1)
		n, err := request.RequestBodyStream().Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		progress.Add(int64(n))
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return body, err
		}
	}
	return body, nil
}

// watch times out a client that has stalled, if others are waiting for its room.
func (u *uploads) watch(conn net.Conn, progress *atomic.Int64) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case stopped <- struct{}{}:
				return
			case <-time.After(stalledUpload):
				if progress.Swap(0) < smallUpload && u.waiting.Load() > 0 {
					_ = conn.SetReadDeadline(time.Now()) // if this fails, so does the read
				}
			}
		}
	}()
	return func() { <-stopped }
}

func (u *uploads) reserve(size int) bool {
	u.waiting.Add(1)
	defer u.waiting.Add(-1)
	ctx, cancel := context.WithTimeout(context.Background(), u.patience)
	defer cancel()
	if u.room.Acquire(ctx, int64(size)) != nil {
		return false
	}
	u.used.Add(int64(size))
	return true
}

func (u *uploads) free(size int) {
	if size > 0 {
		u.used.Add(-int64(size))
		u.room.Release(int64(size))
	}
}

// preload is middleware for handlers that take the body from the request.
func (u *uploads) preload(c *fiber.Ctx) error {
	body, reserved, refused := u.read(c.Context())
	defer u.free(reserved)
	if refused != nil {
		return refused
	}
	c.Request().SetBodyRaw(body)
	defer c.Request().ResetBody()
	return c.Next()
}
