package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/server/registry"
)

const (
	defaultMax       = 100
	defaultTimeoutMS = 500
	maxTimeoutMS     = 3_600_000
	maxTopics        = 1000
	maxUUID          = 1024

	// These bound the work behind one listing, however far behind subscribers are.
	backlogsAtOnce = 8
	recordsScanned = 500_000
)

type subscriptionRequest struct {
	Topics   []string `json:"topics"`
	Callback string   `json:"callback"`
	UUID     string   `json:"uuid"`
	Timeout  *int     `json:"timeout"`
	Max      int      `json:"max"`
}

func (r subscriptionRequest) check() error {
	switch {
	case r.Topics == nil || len(r.Topics) > maxTopics:
		return badRequest(`"topics" must be an array of at most %d names`, maxTopics)
	case r.Callback == "" || len(r.Callback) > bus.MaxURL:
		return badRequest(`"callback" must be a URL of at most %d bytes`, bus.MaxURL)
	case len(r.UUID) > maxUUID || strings.Contains(r.UUID, ":"):
		return badRequest(`"uuid" is sent as a Basic user name: it has no colon and at most %d bytes`, maxUUID)
	case r.Timeout != nil && (*r.Timeout < 0 || *r.Timeout > maxTimeoutMS):
		return badRequest(`"timeout" must be from 0 to %d milliseconds`, maxTimeoutMS)
	case r.Max < 0 || r.Max > bus.MaxBatch:
		return badRequest(`"max" must be from 1 to %d`, bus.MaxBatch)
	}
	for _, topic := range r.Topics {
		if err := bus.CheckTopic(topic); err != nil {
			return err
		}
	}
	return nil
}

// takeUser moves a user name out of the callback, where Routemaster's command line
// wants one. As in Routemaster, a uuid beside it is what the callback is sent.
func (r *subscriptionRequest) takeUser() error {
	u, err := url.Parse(r.Callback)
	if err != nil || u.User == nil {
		return nil //nolint:nilerr // the allow list refuses it
	}
	if password, _ := u.User.Password(); password != "" && password != "x" {
		return badRequest(`"callback" must not hold a password: the bus signs in with "uuid" as the user name, and "x"`)
	}
	r.UUID, u.User = cmp.Or(r.UUID, u.User.Username()), nil
	r.Callback = u.String()
	return nil
}

func (s *server) subscribe(ctx context.Context, c call) error {
	request, err := decode[subscriptionRequest](c)
	if err != nil {
		return err
	}
	if err := cmp.Or(request.takeUser(), request.check()); err != nil {
		return err
	}
	if !s.opts.Callbacks.Allows(request.Callback) {
		return badRequest(`"callback" must be an http(s) URL under one of the prefixes in bus.callbacks, with no ".."`)
	}
	from, err := s.events.Ends(ctx)
	if err != nil {
		return err
	}
	return c.done(s.registry.Subscribe(ctx, registry.Subscription{
		Client: c.client.ID, Group: stateTopic(s.opts.Topic) + "." + strings.ToLower(rand.Text()), From: from,
		Topics: request.Topics, Callback: request.Callback, UUID: request.UUID,
		TimeoutMS: *cmp.Or(request.Timeout, new(defaultTimeoutMS)), Max: cmp.Or(request.Max, defaultMax),
	}))
}

func (s *server) unsubscribe(ctx context.Context, c call) error {
	return c.done(s.registry.Unsubscribe(ctx, c.client.ID))
}

func (s *server) unsubscribeFrom(ctx context.Context, c call) error {
	return c.done(s.registry.UnsubscribeFrom(ctx, c.client.ID, c.Params("name")))
}

type subscriptionListing struct {
	Subscriber string `json:"subscriber"`
	Callback   string `json:"callback"`
	// UUID is always null: it is a secret, but Routemaster's Ruby client needs the key.
	UUID      *string  `json:"uuid"`
	MaxEvents int      `json:"max_events"`
	Timeout   int      `json:"timeout"`
	Topics    []string `json:"topics"`
	Events    struct {
		Sent   int64  `json:"sent"`
		Queued int64  `json:"queued"`
		Oldest *int64 `json:"oldest"`
		Gaps   int64  `json:"gaps"`
	} `json:"events"`
	Group   string `json:"group"`
	Problem string `json:"problem,omitempty"`
}

func (s *server) listSubscriptions(ctx context.Context, c call) error {
	ends, err := s.events.Ends(ctx)
	if err != nil {
		return err
	}
	subscriptions := s.registry.Subscriptions()
	listings := make([]subscriptionListing, len(subscriptions))
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(backlogsAtOnce)
	for i, subscription := range subscriptions {
		listings[i] = s.describe(subscription, c.client)
		if subscription.Newer {
			continue
		}
		scans.Go(func() error {
			backlog, err := s.dispatcher.Backlog(ctx, subscription, ends, recordsScanned/len(subscriptions))
			if errors.Is(err, registry.ErrNewer) {
				listings[i].Problem, err = err.Error(), nil
			}
			events := &listings[i].Events
			events.Sent, events.Queued, events.Gaps = backlog.Sent, backlog.Queued, backlog.Gaps
			if !backlog.Oldest.IsZero() {
				events.Oldest = new(backlog.Oldest.Unix())
			}
			return err
		})
	}
	if err := scans.Wait(); err != nil {
		return err
	}
	slices.SortStableFunc(listings, func(a, b subscriptionListing) int { return cmp.Compare(a.Subscriber, b.Subscriber) })
	return c.JSON(listings)
}

func (s *server) describe(subscription registry.Subscription, viewer registry.Client) subscriptionListing {
	client, _ := s.registry.Client(subscription.Client)
	listing := subscriptionListing{
		Subscriber: client.Name, MaxEvents: subscription.Max, Timeout: subscription.TimeoutMS,
		Topics: append([]string{}, subscription.Topics...), Group: subscription.Group,
	}
	// A callback's path or query may be its secret, so other clients see only its origin.
	if viewer == registry.Root || viewer.ID == subscription.Client {
		listing.Callback = subscription.Callback
	} else if u, err := url.Parse(subscription.Callback); err == nil && u.Host != "" {
		listing.Callback = u.Scheme + "://" + u.Host
	}
	if err := s.dispatcher.HoldReason(subscription); err != nil {
		listing.Problem = err.Error()
	}
	return listing
}
