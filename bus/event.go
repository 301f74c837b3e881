// Package bus is what a service imports to announce its changes and to hear of
// others': the event, a publisher, a net/http middleware and a webhook handler.
package bus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// Type says what happened to a resource.
type Type string

// The types of event. Noop announces that a resource exists, and evicts nothing.
const (
	Create Type = "create"
	Update Type = "update"
	Delete Type = "delete"
	Noop   Type = "noop"
)

// Limits on the parts of an event, in bytes.
const (
	MaxURL   = 8 << 10
	MaxTopic = 255
	// MaxData keeps events notifications, so that the bus is not used for RPC.
	MaxData = 512
)

// ErrInvalid is wrapped by every error that blames an event rather than the network.
var ErrInvalid = errors.New("invalid event")

// Event says that the resource at URL changed. Its JSON form is what Kafka
// holds and what webhooks receive.
type Event struct {
	// Topic groups events for the bus's subscribers. It is not a Kafka topic, and may be empty.
	Topic string `json:"topic,omitempty"`
	Type  Type   `json:"type"`
	// URL is absolute, http or https.
	URL string `json:"url"`
	// T is when it happened, in epoch milliseconds. Zero: unknown; publishing sets it.
	T int64 `json:"t,omitempty"`
	// Data is an optional JSON object of at most MaxData bytes.
	Data json.RawMessage `json:"data,omitempty"`
}

// Validate reports why e cannot be published, if it cannot.
func (e Event) Validate() error {
	if err := e.checkTypeAndURL(); err != nil {
		return err
	}
	return e.checkExtras()
}

// checkTypeAndURL checks what a reader needs in order to act on e.
func (e Event) checkTypeAndURL() error {
	switch e.Type {
	case Create, Update, Delete, Noop:
	case "":
		return invalid(`"type" is missing: use create, update, delete or noop`)
	default:
		return invalid(`"type" is %.40q: use create, update, delete or noop`, e.Type)
	}
	// These messages leave the URL out: they are logged, and it may hold a secret.
	switch {
	case e.URL == "":
		return invalid(`"url" is missing`)
	case len(e.URL) > MaxURL:
		return invalid(`"url" has %d bytes; the limit is %d`, len(e.URL), MaxURL)
	case !utf8.ValidString(e.URL):
		return invalid(`"url" is not UTF-8`)
	}
	u, err := url.Parse(e.URL)
	if err != nil {
		return invalid(`"url" is malformed: %.80v`, errors.Unwrap(err))
	}
	if !isWeb(u) {
		return invalid(`"url" must be absolute, with http:// or https:// and a host`)
	}
	return nil
}

func (e Event) checkExtras() error {
	switch {
	case len(e.Topic) > MaxTopic:
		return invalid(`"topic" has %d bytes; the limit is %d`, len(e.Topic), MaxTopic)
	case e.T < 0:
		return invalid(`"t" is negative: use epoch milliseconds`)
	case len(e.Data) == 0:
		return nil
	case len(e.Data) > MaxData:
		return invalid(`"data" has %d bytes; the limit is %d: let subscribers fetch the URL`, len(e.Data), MaxData)
	case !bytes.HasPrefix(bytes.TrimSpace(e.Data), []byte("{")) || !json.Valid(e.Data) || !utf8.Valid(e.Data):
		return invalid(`"data" must be a JSON object`)
	}
	return nil
}

// CheckTopic reports why name cannot be a topic of the HTTP bus, which has
// Routemaster's rule. Events that go straight to Kafka may have any topic.
func CheckTopic(name string) error {
	if name == "" || len(name) > 64 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") != "" {
		return invalid("topic %.80q must be 1 to 64 lower-case letters and underscores", name)
	}
	return nil
}

// JSON returns e as Kafka holds it and as webhooks receive it.
func (e Event) JSON() ([]byte, error) { return encode(e) }

func encode(value any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false) // escapes would grow Data past MaxData for the next reader
	if err := enc.Encode(value); err != nil {
		return nil, invalid("%v", err)
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

func isWeb(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func parseType(s string) Type { return Type(strings.ToLower(strings.TrimSpace(s))) }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
