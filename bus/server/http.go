package server

import (
	"bytes"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/linger"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/problem"
)

const maxBody = 128 << 10

// call is an authenticated request. Its Fiber strings last only until it is answered.
type call struct {
	*fiber.Ctx
	client registry.Client
}

type handler func(context.Context, call) error

func (s *server) routes(app *fiber.App) {
	app.Post("/topics/:name", s.signedIn(s.publish))
	app.Get("/pulse", s.signedIn(s.synced(s.pulse)))
	app.Get("/topics", s.signedIn(s.listTopics))
	app.Delete("/topics/:name", s.signedIn(s.deleteTopic))
	for _, path := range []string{"/subscription", "/subscriber"} {
		app.Post(path, s.signedIn(s.subscribe))
		app.Get(path+"s", s.signedIn(s.synced(s.listSubscriptions)))
		app.Delete(path, s.signedIn(s.unsubscribe))
	}
	app.Delete("/subscriber/topics/:name", s.signedIn(s.unsubscribeFrom))
	app.Post("/api_tokens", s.signedIn(rootOnly(s.createToken)))
	app.Get("/api_tokens", s.signedIn(rootOnly(s.synced(s.listTokens))))
	app.Delete("/api_tokens/:token", s.signedIn(rootOnly(s.deleteToken)))
}

func (s *server) serve(ctx context.Context) error {
	outages := &rate.Sometimes{Interval: 5 * time.Second}
	app := fiber.New(fiber.Config{
		DisableStartupMessage: true, BodyLimit: maxBody, ReadBufferSize: 16 << 10,
		ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorHandler: func(c *fiber.Ctx, err error) error {
			status, detail := explain(err)
			if status == http.StatusServiceUnavailable {
				// The route, not the path, which may hold a token.
				outages.Do(func() { s.opts.Logger.Warn("a call could not be served", "route", c.Route().Path, "error", err) })
			}
			err = sendProblem(c, status, detail)
			if status == http.StatusRequestEntityTooLarge {
				c.Response().SetConnectionClose()
				linger.Answer(c.Context().Conn(), c.Response())
			}
			return err
		},
	})
	s.routes(app)
	listener := s.opts.Listener
	if s.opts.TLS != nil {
		listener = tls.NewListener(listener, s.opts.TLS)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- app.Listener(listener) }()
	select {
	case err := <-stopped:
		return errors.Join(errors.New("the bus stopped listening"), err)
	case <-ctx.Done():
	}
	if err := app.ShutdownWithTimeout(s.opts.Timeout + time.Second); err != nil {
		s.opts.Logger.Warn("some connections were still open at shutdown", "error", err)
	}
	_ = listener.Close() // for a shutdown that came before Fiber began to serve
	if err := <-stopped; !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// explain picks the status and the words for an error.
func explain(err error) (status int, detail string) {
	var refusal *fiber.Error
	switch {
	case errors.Is(err, fiber.ErrRequestEntityTooLarge):
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("a body has at most %d bytes", maxBody)
	case errors.As(err, &refusal):
		return refusal.Code, refusal.Message
	case errors.Is(err, bus.ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, registry.ErrNotOwner):
		return http.StatusForbidden, err.Error()
	case errors.Is(err, registry.ErrNewer):
		return http.StatusServiceUnavailable, registry.ErrNewer.Error()
	case errors.Is(err, registry.ErrNotFound):
		return http.StatusNotFound, "there is no such topic or subscription"
	}
	// Kafka's errors name internal addresses.
	return http.StatusServiceUnavailable, "Kafka did not confirm this call, which may or may not have taken effect: send it again"
}

// sendProblem answers with an RFC 9457 document.
func sendProblem(c *fiber.Ctx, status int, detail string) error {
	switch status {
	case http.StatusUnauthorized:
		c.Set(fiber.HeaderWWWAuthenticate, `Basic realm="bus"`)
	case http.StatusServiceUnavailable:
		c.Set(fiber.HeaderRetryAfter, "1")
	}
	return c.Status(status).JSON(problem.New(status, detail), problem.ContentType)
}

func badRequest(format string, args ...any) error {
	return fiber.NewError(http.StatusBadRequest, fmt.Sprintf(format, args...))
}

func (s *server) signedIn(next handler) fiber.Handler {
	return func(c *fiber.Ctx) error {
		// Not Fiber's context, which ends when shutdown starts.
		ctx, cancel := context.WithTimeout(context.Background(), s.opts.Timeout)
		defer cancel()
		client, err := s.authenticate(ctx, c.Get(fiber.HeaderAuthorization))
		if err != nil {
			return err
		}
		return next(ctx, call{c, client})
	}
}

var errUnauthorized = fiber.NewError(http.StatusUnauthorized, "send a valid token as the Basic user name")

func (s *server) authenticate(ctx context.Context, authorization string) (registry.Client, error) {
	token, _, _ := (&http.Request{Header: http.Header{"Authorization": {authorization}}}).BasicAuth()
	if token == "" {
		return registry.Client{}, errUnauthorized
	}
	if !pause.Wait(ctx, s.prepared) {
		return registry.Client{}, errors.New("the bus has not yet read its state")
	}
	id := registry.IDOf(token)
	if subtle.ConstantTimeCompare([]byte(id), []byte(s.rootID)) == 1 {
		return registry.Root, nil
	}
	if client, err := s.registry.Client(id); err == nil && s.registry.Recent() {
		return client, nil
	}
	// Another replica may have made the token a moment ago, or revoked it while this one was cut off.
	if err := s.registry.Sync(ctx); err != nil {
		return registry.Client{}, err
	}
	client, err := s.registry.Client(id)
	if errors.Is(err, registry.ErrNotFound) {
		err = errUnauthorized
	}
	return client, err
}

func (s *server) synced(next handler) handler {
	return func(ctx context.Context, c call) error {
		if err := s.registry.Sync(ctx); err != nil {
			return err
		}
		return next(ctx, c)
	}
}

func rootOnly(next handler) handler {
	return func(ctx context.Context, c call) error {
		if c.client != registry.Root {
			return fiber.NewError(http.StatusForbidden, "only the root token may manage tokens")
		}
		return next(ctx, c)
	}
}

// done answers 204, unless err is set.
func (c call) done(err error) error {
	if err == nil {
		c.Status(http.StatusNoContent)
	}
	return err
}

// decode reads the body as one JSON object, whatever its Content-Type: some clients send none.
func decode[T any](c call) (T, error) {
	var body T
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(c.BodyRaw(), []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	var wrong *json.UnmarshalTypeError
	switch {
	case errors.As(err, &wrong) && wrong.Field != "":
		return body, badRequest("%q has a value of the wrong kind: %.40s", wrong.Field, wrong.Value)
	case wrong != nil, errors.Is(err, io.EOF), err == nil && decoder.More():
		return body, badRequest("the body must be one JSON object")
	case err != nil:
		return body, badRequest("cannot read the body: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return body, nil
}
