package bus

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/webhook"
)

// eventsPerRequest keeps a request to a façade near a megabyte at worst.
const eventsPerRequest = 100

var retries = pause.Backoff{First: 20 * time.Millisecond, Longest: time.Second}

// HTTPOptions says where an HTTP publisher sends events.
type HTTPOptions struct {
	// URL is the address of a bus, such as https://bus.example.com, or, if its
	// path ends in /events, of a façade's admin port.
	URL string
	// Token is the bus's client token, or the façade's admin token. Empty: none is sent.
	Token string
	// TLS is nil for the system's roots.
	TLS *tls.Config
}

// NewHTTPPublisher returns a publisher that needs no access to Kafka. It also
// works with Routemaster. Events for a bus need a Topic.
func NewHTTPPublisher(o HTTPOptions) *Publisher {
	base, err := url.Parse(o.URL)
	if err != nil || !isWeb(base) {
		base = nil
	}
	return &Publisher{to: &httpEndpoint{base: base, token: o.Token, transport: webhook.NewTransport(o.TLS)}}
}

type httpEndpoint struct {
	base      *url.URL // nil if the options' URL was unusable
	token     string
	transport *http.Transport
}

func (h *httpEndpoint) send(ctx context.Context, events []Event) error {
	switch {
	case h.base == nil:
		return errors.New("publish: the address must start with http:// or https:// and a host")
	case strings.HasSuffix(strings.TrimSuffix(h.base.Path, "/"), "/events"):
		return h.sendToFacade(ctx, events)
	}
	return h.sendToBus(ctx, events)
}

func (h *httpEndpoint) sendToFacade(ctx context.Context, events []Event) error {
	for chunk := range slices.Chunk(events, eventsPerRequest) {
		if err := h.post(ctx, h.base, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (h *httpEndpoint) sendToBus(ctx context.Context, events []Event) error {
	for _, e := range events {
		if err := CheckTopic(e.Topic); err != nil {
			return err
		}
	}
	for _, e := range events {
		body := struct {
			Type      Type            `json:"type"`
			URL       string          `json:"url"`
			Timestamp int64           `json:"timestamp"`
			Data      json.RawMessage `json:"data,omitempty"`
		}{e.Type, e.URL, e.T, e.Data}
		if err := h.post(ctx, h.base.JoinPath("topics", e.Topic), body); err != nil {
			return err
		}
	}
	return nil
}

func (h *httpEndpoint) post(ctx context.Context, to *url.URL, value any) error {
	body, err := encode(value)
	if err != nil {
		return err
	}
	err = retries.Retry(ctx, func() (bool, error) { return h.attempt(ctx, to, body) })
	if err != nil {
		return fmt.Errorf("publish to %s: %w", to.Host, err)
	}
	return nil
}

func (h *httpEndpoint) attempt(ctx context.Context, to *url.URL, body []byte) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return false, errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if h.token != "" {
		request.SetBasicAuth(h.token, "x")
	}
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return !errors.As(err, new(*tls.CertificateVerificationError)), err
	}
	defer response.Body.Close()
	problem, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status decides; the body only explains
	status := response.StatusCode
	if status/100 == 2 {
		return false, nil
	}
	err = fmt.Errorf("%d %s", status, http.StatusText(status))
	if detail := gjson.GetBytes(problem, "detail").Str; detail != "" {
		err = fmt.Errorf("%w: %q", err, detail)
	}
	switch {
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return true, err
	case status == http.StatusBadRequest:
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return false, err
}

func (h *httpEndpoint) close() { h.transport.CloseIdleConnections() }
