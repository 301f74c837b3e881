// Package registry keeps the bus's tokens, topic owners and subscriptions in a
// compacted Kafka topic with one partition.
//
// Only apply and forget change the state, under mu, so every replica passes through the
// same states in the same order. A change is a record; its method returns once
// apply has seen it. Reads are from memory: call Sync first to see other replicas'
// latest changes.
package registry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/kafka/table"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/seal"
)

// Options says where the registry is.
type Options struct {
	Cluster cluster.Options
	Topic   string
	// RootToken is the key to callbacks' credentials. FormerRootToken, if set, also opens them.
	RootToken, FormerRootToken string
	// Logger is nil for slog's default.
	Logger *slog.Logger
}

// Registry is one replica's view. It is safe for concurrent use.
type Registry struct {
	table   *table.Table
	ring    seal.Ring
	logger  *slog.Logger
	editing *semaphore.Weighted // held from reading the state to appending what follows from it

	mu            sync.RWMutex
	clients       map[string]Client
	claims        map[string]map[string]claim // by topic, then id
	subscriptions map[string]Subscription     // by client
	gone          map[string]gone             // by client
	tally         *Tally
	// newer holds the keys whose records are of a later format. Each has a blank entry above.
	newer   map[string]bool
	changed chan struct{}
}

// Open returns a registry that is empty until Run.
func Open(o Options) (*Registry, error) {
	if o.RootToken == "" {
		return nil, errors.New("the bus needs a root token")
	}
	ring, err := newRing(o.RootToken, o.FormerRootToken)
	if err != nil {
		return nil, err
	}
	r := &Registry{
		ring: ring, logger: cmp.Or(o.Logger, slog.Default()), editing: semaphore.NewWeighted(1), changed: make(chan struct{}),
		clients: map[string]Client{}, claims: map[string]map[string]claim{}, subscriptions: map[string]Subscription{},
		gone: map[string]gone{}, newer: map[string]bool{},
	}
	r.table = table.Open(table.Options{Cluster: o.Cluster, Topic: o.Topic, Restart: r.forget, Logger: o.Logger}, r.apply)
	return r, nil
}

// Run creates the topic if it is missing, and follows it until ctx ends.
func (r *Registry) Run(ctx context.Context) error { return r.table.Run(ctx) }

// Sync returns once every change that any replica made before the call shows here.
func (r *Registry) Sync(ctx context.Context) error { return r.table.Sync(ctx) }

// Recent reports whether every change older than two seconds is known to show here.
func (r *Registry) Recent() bool { return r.table.Status().Problem == "" }

func (r *Registry) apply(record tail.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	switch kind, id, _ := strings.Cut(string(record.Key), "/"); kind {
	case kindToken:
		err = put(r.clients, id, record.Value, func(c *Client) { c.ID = id })
	case kindClaim:
		topic, _, _ := strings.Cut(id, "/")
		if r.claims[topic] == nil {
			r.claims[topic] = map[string]claim{}
		}
		err = put(r.claims[topic], id, record.Value, func(c *claim) { c.offset = record.Offset })
		if len(r.claims[topic]) == 0 {
			delete(r.claims, topic)
		}
	case kindSubscription:
		err = put(r.subscriptions, id, record.Value, func(s *Subscription) {
			s.Client, s.Revision = id, record.Offset
			r.openUUID(s)
		})
	case kindGone:
		err = put(r.gone, id, record.Value, func(*gone) {})
	case kindTally:
		r.tally, err = decode[Tally](record.Value)
	}
	if delete(r.newer, string(record.Key)); errors.Is(err, ErrNewer) {
		r.newer[string(record.Key)] = true
	}
	if err != nil {
		r.logger.Error("cannot read a record of the bus's state", "topic", record.Topic, "offset", record.Offset, "error", err)
	}
	r.announce()
}

// forget empties the state before the topic is read from its start, so that this
// replica agrees with one that starts later.
func (r *Registry) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.clients)+len(r.claims)+len(r.subscriptions) > 0 {
		r.logger.Error("the bus's state topic was replaced or lost records; only the tokens and subscriptions now in it count")
	}
	clear(r.clients)
	clear(r.claims)
	clear(r.subscriptions)
	clear(r.gone)
	clear(r.newer)
	r.tally = nil
	r.announce()
}

// announce wakes Changes. The caller holds mu.
func (r *Registry) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// put stores or deletes one entry. A record of a later format leaves a blank one.
// Rubbish deletes it, as it would on a replica that started after compaction.
func put[T any](entries map[string]T, id string, data []byte, complete func(*T)) error {
	value, err := decode[T](data)
	if errors.Is(err, ErrNewer) {
		value = new(T)
	} else if value == nil || err != nil {
		delete(entries, id)
		return err
	}
	complete(value)
	entries[id] = *value
	return err
}

// refuseNewer returns ErrNewer if a key that starts with prefix has a record of a later format.
func (r *Registry) refuseNewer(prefix string) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for key := range r.newer {
		if strings.HasPrefix(key, prefix) {
			return ErrNewer
		}
	}
	return nil
}

func write[T any](ctx context.Context, r *Registry, kind, id string, value T) error {
	data, err := encode(value)
	if err := cmp.Or(err, r.refuseNewer(kind+"/"+id)); err != nil {
		return err
	}
	return r.table.Append(ctx, []byte(kind+"/"+id), data)
}

func (r *Registry) erase(ctx context.Context, kind, id string) error {
	return r.table.Append(ctx, []byte(kind+"/"+id), nil)
}

// edit runs change on an up-to-date state, alone on this replica.
func (r *Registry) edit(ctx context.Context, change func() error) error {
	if err := r.editing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.editing.Release(1)
	if err := r.Sync(ctx); err != nil {
		return err
	}
	return change()
}

// Changes yields at once, and again whenever the state has changed since the last
// turn began, until ctx ends.
func (r *Registry) Changes(ctx context.Context) func(yield func() bool) {
	return func(yield func() bool) {
		for ctx.Err() == nil {
			r.mu.RLock()
			changed := r.changed
			r.mu.RUnlock()
			if !yield() || !pause.Wait(ctx, changed) {
				return
			}
		}
	}
}

// Client looks up a client by id. It returns ErrNotFound or ErrNewer if it cannot.
func (r *Registry) Client(id string) (Client, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	switch client, ok := r.clients[id]; {
	case id == Root.ID:
		return Root, nil
	case !ok:
		return client, ErrNotFound
	case r.newer[kindToken+"/"+id]:
		return client, ErrNewer
	default:
		return client, nil
	}
}

// Clients lists all but Root, by name.
func (r *Registry) Clients() []Client {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.clients), func(a, b Client) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}

// PutClient adds a client, or renames it.
func (r *Registry) PutClient(ctx context.Context, c Client) error {
	return write(ctx, r, kindToken, c.ID, c)
}

// DeleteClient revokes a token and ends its subscription.
func (r *Registry) DeleteClient(ctx context.Context, id string) error {
	return r.edit(ctx, func() error {
		if err := r.erase(ctx, kindToken, id); err != nil {
			return err
		}
		return r.eraseSubscription(ctx, id)
	})
}

// Tally returns the last tally stored, if there is one. The caller must not change it.
func (r *Registry) Tally() *Tally {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.tally
}

// PutTally stores a tally. Replicas may race: any one that wins is true.
func (r *Registry) PutTally(ctx context.Context, t Tally) error {
	if r.refuseNewer(kindSubscription) != nil {
		return r.refuseNewer(kindTally) // t is not stored, since it may leave out that subscription's topics
	}
	return write(ctx, r, kindTally, "events", t)
}
