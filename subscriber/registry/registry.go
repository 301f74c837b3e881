// Package registry turns records in a Schema Registry's framing into JSON.
//
// Locking: Client.mu guards the table of lookups. A lookup's other fields are
// written before its done channel closes, and read only after.
package registry

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
)

const (
	headerSize    = 5 // a zero, then the schema's id
	keptSchemas   = 4096
	maxReferences = 256
	lookupTimeout = 10 * time.Second
	retryAfter    = time.Second
)

// ErrNoSuchFormat means that the registry answered, and the bytes are not what their framing says.
var ErrNoSuchFormat = errors.New("does not fit a schema in the registry: check that notifications.kafka.schema_registry is the producer's")

// Options says how to reach a registry.
type Options struct {
	URL string
	// User is empty for no authentication.
	User, Password string
	// TLS is nil for the system's roots.
	TLS *tls.Config
}

// Client remembers the schemas that it has looked up. A nil Client reads only framed JSON.
type Client struct {
	api       *sr.Client
	transport *http.Transport
	patience  time.Duration
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	lookups *simplelru.LRU[uint32, *lookup]
}

type lookup struct {
	started time.Time
	done    chan struct{}
	ended   time.Time
	// schema is nil for JSON Schema.
	schema *avro.Schema
	err    error
}

// New returns a Client. Records wait for a lookup until patience after it began;
// it then goes on without them, so that a slow registry cannot hold up a topic.
func New(o Options, patience time.Duration) (*Client, error) {
	c := &Client{patience: patience, transport: &http.Transport{TLSClientConfig: o.TLS, IdleConnTimeout: time.Minute}}
	options := []sr.ClientOpt{sr.URLs(o.URL), sr.HTTPClient(&http.Client{Transport: c.transport}), sr.UserAgent("portico")}
	if o.User != "" {
		options = append(options, sr.BasicAuth(o.User, o.Password))
	}
	var err error
	if c.api, err = sr.NewClient(options...); err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	c.lookups, _ = simplelru.NewLRU[uint32, *lookup](keptSchemas, nil) // fails only for a size below one
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Close ends the lookups in flight.
func (c *Client) Close() {
	if c != nil {
		c.cancel()
		c.running.Wait()
		c.transport.CloseIdleConnections()
	}
}

// Framed reports whether raw starts as the registry's serializers start a key or value.
func Framed(raw []byte) bool {
	return len(raw) > headerSize && raw[0] == 0 && binary.BigEndian.Uint32(raw[1:]) != 0
}

// JSON returns what a Framed key or value holds, and whether that was Avro. An
// error completes the sentence "The value …".
func (c *Client) JSON(raw []byte) (text []byte, wasAvro bool, err error) {
	id, body := binary.BigEndian.Uint32(raw[1:]), raw[headerSize:]
	// A whole JSON object needs no schema. Avro would have to start with -62 to pass for one.
	if body[0] == '{' && body[len(body)-1] == '}' && json.Valid(body) {
		return body, false, nil
	}
	if c == nil {
		return nil, false, errors.New("is in a schema registry's format: set notifications.kafka.schema_registry")
	}
	schema, err := c.schema(id)
	if err != nil || schema == nil {
		return body, false, err
	}
	text, err = avroToJSON(schema, body)
	return text, true, err
}

func (c *Client) schema(id uint32) (*avro.Schema, error) {
	l := c.lookUp(id)
	if !l.finished() {
		select {
		case <-l.done:
		case <-time.After(c.patience - time.Since(l.started)):
			return nil, fmt.Errorf("needs schema %d, which the schema registry has not sent yet", id)
		}
	}
	return l.schema, l.err
}

func (l *lookup) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// lookUp returns the lookup of a schema, and starts one if there is none or the last has failed.
func (c *Client) lookUp(id uint32) *lookup {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, known := c.lookups.Get(id)
	if known && (!l.finished() || l.err == nil || time.Since(l.ended) < retryAfter) {
		return l
	}
	l = &lookup{started: time.Now(), done: make(chan struct{})}
	c.lookups.Add(id, l)
	c.running.Go(func() {
		defer close(l.done)
		l.schema, l.err = c.fetch(id)
		l.ended = time.Now()
	})
	return l
}

func (c *Client) fetch(id uint32) (*avro.Schema, error) {
	ctx, cancel := context.WithTimeout(c.ctx, lookupTimeout)
	defer cancel()
	found, err := c.api.SchemaByID(ctx, int(id))
	var schema *avro.Schema
	switch refusal, _ := errors.AsType[*sr.ResponseError](err); {
	case refusal != nil && refusal.ErrorCode == sr.ErrSchemaNotFound.Code:
		return nil, ErrNoSuchFormat
	case refusal != nil:
		err = fmt.Errorf("it answered %d", refusal.StatusCode)
	case err != nil, found.Type == sr.TypeJSON:
	case found.Type == sr.TypeAvro:
		schema, err = c.parse(ctx, found, &avro.SchemaCache{}, map[sr.SchemaReference]bool{})
	default:
		return nil, fmt.Errorf("is %s, which is not read: map the topic by $key or $headers, or send JSON or Avro", found.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("needs schema %d from notifications.kafka.schema_registry: %w", id, err)
	}
	return schema, nil
}

// parse reads an Avro schema after those that it refers to.
func (c *Client) parse(ctx context.Context, s sr.Schema, types *avro.SchemaCache, seen map[sr.SchemaReference]bool) (*avro.Schema, error) {
	for _, reference := range s.References {
		if seen[reference] {
			continue
		}
		if seen[reference] = true; len(seen) > maxReferences {
			return nil, fmt.Errorf("it refers to more than %d others", maxReferences)
		}
		other, err := c.api.SchemaByVersion(ctx, reference.Subject, reference.Version)
		if err == nil {
			_, err = c.parse(ctx, other.Schema, types, seen)
		}
		if err != nil {
			return nil, err
		}
	}
	return types.Parse(s.Schema)
}
