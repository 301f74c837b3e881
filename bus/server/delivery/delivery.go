// Package delivery sends the bus's events to its subscribers.
//
// Each subscription is a consumer group of its own, so a dead subscriber holds up
// no other. On each replica one courier serves that replica's share of the group's
// partitions, one batch at a time, which keeps the events about a URL in order.
package delivery

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/webhook"
)

// Dispatcher delivers for every subscription. Set all its fields before use.
type Dispatcher struct {
	Cluster cluster.Options
	// Topic is the Kafka topic that Events reads.
	Topic     string
	Events    *tail.Topic
	Registry  *registry.Registry
	Offsets   *group.Offsets
	Callbacks webhook.AllowList
	Sender    *webhook.Sender
	Logger    *slog.Logger
}

// Run keeps this replica in each subscription's group until ctx ends. The topic
// must exist, and the registry must have been synced.
func (d *Dispatcher) Run(ctx context.Context) {
	var members sync.WaitGroup
	defer members.Wait()
	leave := map[string]context.CancelFunc{} // by group
	reported := map[string]int64{}           // the revision last found on hold, by client
	for range d.Registry.Changes(ctx) {
		wanted := map[string]bool{}
		for _, s := range d.Registry.Subscriptions() {
			if err := d.HoldReason(s); err != nil {
				if revision, ok := reported[s.Client]; !ok || revision != s.Revision {
					reported[s.Client] = s.Revision
					d.loggerFor(s).Error("a subscription is on hold", "why", err)
				}
				continue
			}
			wanted[s.Group] = true
			if leave[s.Group] == nil {
				membership, cancel := context.WithCancel(ctx)
				leave[s.Group] = cancel
				members.Go(func() { d.join(membership, s) })
			}
		}
		for id, cancel := range leave {
			if !wanted[id] {
				cancel()
				delete(leave, id)
			}
		}
	}
}

// HoldReason says why this replica cannot deliver for s, if it cannot. Its events wait meanwhile.
func (d *Dispatcher) HoldReason(s registry.Subscription) error {
	switch {
	case s.Newer:
		return registry.ErrNewer
	case s.Gone:
		return errors.New("its callback answered 410 Gone: subscribe again to resume")
	case s.Locked:
		return errors.New("its uuid is sealed under another root token: subscribe again, or set bus.former_root_token")
	case !d.Callbacks.Allows(s.Callback):
		return errors.New("its callback is no longer under bus.callbacks")
	}
	return nil
}

func (d *Dispatcher) join(ctx context.Context, s registry.Subscription) {
	logger := d.loggerFor(s)
	options := group.Options{Cluster: d.Cluster, ID: s.Group, Topic: d.Topic, Logger: logger}
	err := group.Run(ctx, options, func(ctx context.Context, share group.Share) {
		logger.Info("delivering", "partitions", share.Partitions)
		c := courier{Dispatcher: d, logger: logger, share: share}
		c.run(ctx, s)
	})
	if err != nil {
		logger.Error("cannot deliver", "error", err)
	}
}

func (d *Dispatcher) loggerFor(s registry.Subscription) *slog.Logger {
	client, _ := d.Registry.Client(s.Client)
	return d.Logger.With("subscriber", client.Name)
}

// eventIn returns the event in a record, in the form that subscribers expect.
// Other producers share the topic: what is not an event has no Topic, and so no subscriber.
func eventIn(record tail.Record) bus.Event {
	e, err := bus.ParseRecord(record.Header, record.Value)
	if err != nil {
		return bus.Event{}
	}
	e.Topic = strings.ToLower(strings.TrimSpace(e.Topic))
	if e.T == 0 {
		e.T = record.Time.UnixMilli()
	}
	if e.Data != nil && e.Validate() != nil {
		e.Data = nil
	}
	return e
}
