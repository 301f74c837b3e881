// Package server is the HTTP bus: Routemaster's protocol, with Kafka as the only store.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/bus/server/delivery"
	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/webhook"
)

const (
	defaultTimeout  = 5 * time.Second
	eventPartitions = 6
	tallyEvery      = 30 * time.Second
)

// Options configures one replica of the bus.
type Options struct {
	// Listener is closed when Run returns.
	Listener net.Listener
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// RootToken manages the other tokens, and is the key to subscribers' stored uuids.
	RootToken string
	// FormerRootToken is set for one start-up after RootToken changes, to move the
	// uuids to the new key. It signs no one in.
	FormerRootToken string
	Callbacks       webhook.AllowList
	// CallbackTLS is nil for the system's roots.
	CallbackTLS *tls.Config
	Cluster     cluster.Options
	// Topic holds the events, and Topic + ".bus" the state. Each is created if missing.
	Topic string
	// Timeout is how long a call waits for Kafka before it gets 503. Zero: five seconds.
	Timeout time.Duration
	// Logger is nil for slog's default.
	Logger *slog.Logger
}

func (o Options) validate() error {
	switch {
	case o.RootToken == "" || strings.Contains(o.RootToken, ":"):
		return errors.New("the bus needs a root token, with no colon: it is sent as a Basic user name")
	case len(o.Cluster.Brokers) == 0 || o.Topic == "":
		return errors.New("the bus needs Kafka's brokers and a topic")
	}
	return nil
}

type server struct {
	opts       Options
	rootID     string
	registry   *registry.Registry
	events     *tail.Topic
	publisher  *bus.Publisher
	dispatcher *delivery.Dispatcher
	prepared   chan struct{} // closed once both topics are ready
}

// Run serves and delivers until ctx ends, finishes the calls in progress and
// returns nil. It outlasts Kafka's outages, at start-up too, answering 503 meanwhile.
func Run(ctx context.Context, o Options) error {
	defer o.Listener.Close()
	if err := o.validate(); err != nil {
		return err
	}
	o.Logger, o.Timeout = cmp.Or(o.Logger, slog.Default()), cmp.Or(o.Timeout, defaultTimeout)
	state, err := registry.Open(registry.Options{
		Cluster: o.Cluster, Topic: stateTopic(o.Topic), RootToken: o.RootToken, FormerRootToken: o.FormerRootToken, Logger: o.Logger,
	})
	if err != nil {
		return err
	}
	s := &server{
		opts: o, rootID: registry.IDOf(o.RootToken), registry: state, prepared: make(chan struct{}),
		events: tail.NewTopic(o.Cluster, o.Topic, o.Logger), publisher: bus.NewKafkaPublisher(o.Cluster, o.Topic),
	}
	s.dispatcher = &delivery.Dispatcher{
		Cluster: o.Cluster, Topic: o.Topic, Events: s.events, Registry: state, Offsets: group.NewOffsets(o.Cluster), Logger: o.Logger,
		Callbacks: o.Callbacks, Sender: webhook.NewSender(webhook.Options{Allow: o.Callbacks, TLS: o.CallbackTLS, Logger: o.Logger}),
	}
	defer s.events.Close()
	defer s.publisher.Close()
	defer s.dispatcher.Offsets.Close()
	defer s.dispatcher.Sender.Close()

	tasks, ctx := errgroup.WithContext(ctx)
	// The registry outlives ctx, for the calls in progress.
	serving, served := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() error { return state.Run(serving) })
	tasks.Go(func() error {
		defer served()
		return s.serve(ctx)
	})
	tasks.Go(func() error {
		if s.prepare(ctx) {
			tasks.Go(func() error { s.keepTally(ctx); return nil })
			s.dispatcher.Run(ctx)
		}
		return nil
	})
	return tasks.Wait()
}

func stateTopic(events string) string { return events + ".bus" }

// prepare reports whether Kafka became ready before ctx ended.
func (s *server) prepare(ctx context.Context) bool {
	for s.events.Ensure(ctx, tail.Spec{Partitions: eventPartitions}) == nil {
		err := s.registry.Reseal(ctx)
		if err == nil && s.registry.Tally() == nil {
			_, err = s.dispatcher.Tally(ctx) // counting starts before the first publish
		}
		if err == nil || errors.Is(err, registry.ErrNewer) {
			close(s.prepared)
			s.opts.Logger.Info("bus ready", "topic", s.opts.Topic, "subscriptions", len(s.registry.Subscriptions()))
			return true
		}
		if !pause.For(ctx, time.Second) {
			return false
		}
		s.opts.Logger.Warn("the bus cannot use its topics; still trying", "error", err)
	}
	return false
}

// keepTally keeps the stored counts recent, so that listing topics has little to read.
func (s *server) keepTally(ctx context.Context) {
	for {
		if _, err := s.dispatcher.Tally(ctx); err != nil && ctx.Err() == nil {
			s.opts.Logger.Warn("cannot count events", "error", err)
		}
		if !pause.For(ctx, tallyEvery) {
			return
		}
	}
}
