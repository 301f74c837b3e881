package bus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// MiddlewareOptions says how writes are announced.
type MiddlewareOptions struct {
	Topic string
	// BaseURL is how others address this service, such as https://products.example.com.
	// The request's path is added to it. Its Host header, which a client can forge, is not used.
	BaseURL string
	// OnError hears of events that could not be published; the client still gets
	// its answer, since the write happened. Nil: log to slog's default.
	OnError func(r *http.Request, events []Event, err error)
}

// Middleware returns a net/http middleware that announces each POST, PUT, PATCH
// or DELETE that succeeds.
//
// It publishes after the handler returns, so that a deferred commit comes first,
// and before net/http ends the response.
func (p *Publisher) Middleware(o MiddlewareOptions) (func(http.Handler) http.Handler, error) {
	base, err := url.Parse(strings.TrimSuffix(o.BaseURL, "/"))
	if err != nil || !isWeb(base) || strings.ContainsAny(o.BaseURL, "?#") {
		return nil, errors.New("BaseURL must start with http:// or https:// and a host, and have no query")
	}
	if o.OnError == nil {
		o.OnError = func(r *http.Request, _ []Event, err error) {
			slog.ErrorContext(r.Context(), "a write was not announced", "method", r.Method, "path", r.URL.Path, "error", err)
		}
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.Method {
			case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
			default:
				next.ServeHTTP(w, r)
				return
			}
			// Read first: a router may change the request.
			target, host := base.String()+r.URL.EscapedPath(), r.Host
			answer := &statusWriter{ResponseWriter: w}
			next.ServeHTTP(answer, r)

			events := changes(r.Method, cmp.Or(answer.status, http.StatusOK), target, locate(target, host, w.Header().Get("Location")))
			for i := range events {
				events[i].Topic = o.Topic
			}
			// A client that hangs up does not undo its write.
			if err := p.Publish(context.WithoutCancel(r.Context()), events...); err != nil {
				o.OnError(r, events, err)
			}
		})
	}, nil
}

// changes lists what an answer says has changed.
func changes(method string, status int, target, location string) []Event {
	switch {
	case status == http.StatusSeeOther: // how a form answers a write
		return []Event{{Type: Update, URL: target}}
	case status/100 != 2 || status == http.StatusAccepted: // after a 202 nothing has changed yet
		return nil
	case method == http.MethodDelete:
		return []Event{{Type: Delete, URL: target}}
	case status != http.StatusCreated:
		return []Event{{Type: Update, URL: target}}
	case location == "": // it made something in another service
		return []Event{{Type: Update, URL: target}}
	case location == target:
		return []Event{{Type: Create, URL: target}}
	case path.Dir(strings.TrimSuffix(location, "/")) == path.Clean(target): // an event covers its collection
		return []Event{{Type: Create, URL: location}}
	}
	return []Event{{Type: Create, URL: location}, {Type: Update, URL: target}}
}

// locate resolves a Location header; none means the target (RFC 9110, section
// 15.3.2). It returns "" for a URL of another service.
func locate(target, requestHost, header string) string {
	from, err := url.Parse(target)
	if err != nil || header == "" {
		return target
	}
	to, err := from.Parse(header)
	if err != nil || !strings.EqualFold(to.Host, from.Host) && !strings.EqualFold(to.Host, requestHost) {
		return ""
	}
	to.Scheme, to.Host, to.User, to.Fragment = from.Scheme, from.Host, nil, ""
	return to.String()
}

// statusWriter notes the final status.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(p []byte) (int, error) {
	w.status = cmp.Or(w.status, http.StatusOK)
	return w.ResponseWriter.Write(p)
}

// Flush serves handlers that assert http.Flusher, which cannot report an error.
func (w *statusWriter) Flush() {
	w.status = cmp.Or(w.status, http.StatusOK)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap serves http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
