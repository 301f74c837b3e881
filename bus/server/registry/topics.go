package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/portico-bff/portico/internal/kafka/tail"
)

// Refusals, as opposed to Kafka's failures.
var (
	ErrNotFound = errors.New("not found")
	ErrNotOwner = errors.New("the topic belongs to another publisher")
)

// Owner returns the name of a topic's publisher, or "" if it has none.
func (r *Registry) Owner(topic string) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	first := claim{offset: math.MaxInt64}
	for _, c := range r.claims[topic] {
		if c.offset < first.offset {
			first = c
		}
	}
	return first.Publisher
}

// Topics lists, in order, those with a publisher or a subscriber.
func (r *Registry) Topics() []string {
	r.mu.RLock()
	topics := slices.Collect(maps.Keys(r.claims))
	r.mu.RUnlock()
	for _, s := range r.Subscriptions() {
		topics = append(topics, s.Topics...)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Claim returns nil if the client may publish to topic, which becomes its own if
// it was no one's, and otherwise ErrNotOwner. For the owner it does no I/O.
func (r *Registry) Claim(ctx context.Context, c Client, topic string) error {
	if r.Owner(topic) == c.Name {
		return nil
	}
	if err := r.Sync(ctx); err != nil {
		return err
	}
	if r.Owner(topic) == "" {
		if err := r.edit(ctx, func() error { return r.bid(ctx, c, topic) }); err != nil {
			return err
		}
	}
	if r.Owner(topic) != c.Name {
		return ErrNotOwner
	}
	return nil
}

func (r *Registry) bid(ctx context.Context, c Client, topic string) error {
	if r.Owner(topic) != "" {
		return nil
	}
	if err := r.refuseNewer(kindClaim + "/" + topic + "/"); err != nil {
		return err
	}
	id := topic + "/" + rand.Text()
	if err := write(ctx, r, kindClaim, id, claim{Publisher: c.Name}); err != nil {
		return err
	}
	if r.Owner(topic) != c.Name { // a bid from another replica came first
		return r.erase(ctx, kindClaim, id)
	}
	return nil
}

// DeleteTopic frees a topic and takes it out of every subscription, which is still
// sent its events before ends. Only its owner or Root may.
func (r *Registry) DeleteTopic(ctx context.Context, c Client, topic string, ends tail.Mark) error {
	return r.edit(ctx, func() error {
		if err := cmp.Or(r.refuseNewer(kindClaim+"/"+topic+"/"), r.refuseNewer(kindSubscription)); err != nil {
			return err
		}
		if !slices.Contains(r.Topics(), topic) {
			return ErrNotFound
		}
		if c != Root && r.Owner(topic) != c.Name {
			return ErrNotOwner
		}
		for _, s := range r.Subscriptions() {
			if err := r.endTopic(ctx, s.Client, topic, ends); err != nil {
				return err
			}
		}
		// The winning claim goes last, so that the owner can retry after a failure.
		for _, id := range r.claimsNewestFirst(topic) {
			if err := r.erase(ctx, kindClaim, id); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Registry) claimsNewestFirst(topic string) []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	claims := r.claims[topic]
	return slices.SortedFunc(maps.Keys(claims), func(a, b string) int { return cmp.Compare(claims[b].offset, claims[a].offset) })
}
