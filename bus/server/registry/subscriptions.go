package registry

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/portico-bff/portico/internal/kafka/tail"
)

// Wants reports whether s is owed the event in record, which is about topic.
func (s Subscription) Wants(topic string, record tail.Record) bool {
	return s.lists(topic) || record.Offset < s.Ended[topic].Place(record.Partition).Next
}

func (s Subscription) lists(topic string) bool {
	_, found := slices.BinarySearch(s.Topics, topic)
	return found
}

func (s Subscription) without(topic string) Subscription {
	s.Topics = slices.DeleteFunc(slices.Clone(s.Topics), func(t string) bool { return t == topic })
	return s
}

// Subscription returns a client's subscription.
func (r *Registry) Subscription(client string) (Subscription, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	s, ok := r.subscriptions[client]
	return r.annotate(s), ok && r.exists(client)
}

// annotate adds what other records say of s. The caller holds mu.
func (r *Registry) annotate(s Subscription) Subscription {
	mark, marked := r.gone[s.Client]
	s.Gone = marked && mark.Revision == s.Revision
	s.Newer = r.newer[kindSubscription+"/"+s.Client] || r.newer[kindToken+"/"+s.Client] || r.newer[kindGone+"/"+s.Client]
	return s
}

// Subscriptions lists them all, by client id.
func (r *Registry) Subscriptions() []Subscription {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var all []Subscription
	for client, s := range r.subscriptions {
		if r.exists(client) {
			all = append(all, r.annotate(s))
		}
	}
	slices.SortFunc(all, func(a, b Subscription) int { return cmp.Compare(a.Client, b.Client) })
	return all
}

// exists keeps a subscription that raced its token's deletion from being served. The caller holds mu.
func (r *Registry) exists(client string) bool {
	_, ok := r.clients[client]
	return ok || client == Root.ID
}

// Subscribe stores s. If the client has a subscription, s replaces it but keeps
// its Group and From, and so its place in the log.
//
// s.From must be taken before the call: then, if two replicas race to make the
// first subscription, either one's From precedes both their answers.
func (r *Registry) Subscribe(ctx context.Context, s Subscription) error {
	s.Topics = slices.Compact(slices.Sorted(slices.Values(s.Topics)))
	return r.edit(ctx, func() error {
		if old, ok := r.Subscription(s.Client); ok {
			// Clients subscribe at every start-up, and that should disturb nothing.
			if !old.Locked && !old.Gone && old.UUID == s.UUID && old.Callback == s.Callback &&
				old.Max == s.Max && old.TimeoutMS == s.TimeoutMS && slices.Equal(old.Topics, s.Topics) {
				return nil
			}
			s.Group, s.From, s.Ended = old.Group, old.From, old.Ended
		}
		return r.sealAndWrite(ctx, s)
	})
}

// Unsubscribe ends a client's subscription, or returns ErrNotFound.
func (r *Registry) Unsubscribe(ctx context.Context, client string) error {
	return r.edit(ctx, func() error {
		if _, ok := r.Subscription(client); !ok {
			return ErrNotFound
		}
		return r.eraseSubscription(ctx, client)
	})
}

func (r *Registry) eraseSubscription(ctx context.Context, client string) error {
	if err := r.erase(ctx, kindSubscription, client); err != nil {
		return err
	}
	return r.erase(ctx, kindGone, client)
}

// MarkGone puts this revision of s on hold, until its client subscribes again.
func (r *Registry) MarkGone(ctx context.Context, s Subscription) error {
	return write(ctx, r, kindGone, s.Client, gone{s.Revision})
}

// UnsubscribeFrom takes one topic out of a client's subscription, or returns ErrNotFound.
func (r *Registry) UnsubscribeFrom(ctx context.Context, client, topic string) error {
	return r.edit(ctx, func() error {
		s, ok := r.Subscription(client)
		if s.Newer {
			return ErrNewer
		}
		if !ok || !s.lists(topic) {
			return ErrNotFound
		}
		return write(ctx, r, kindSubscription, client, s.without(topic))
	})
}

// endTopic stops a client's subscription to topic at a mark, if it has one.
func (r *Registry) endTopic(ctx context.Context, client, topic string, at tail.Mark) error {
	s, ok := r.Subscription(client)
	if !ok || !s.lists(topic) {
		return nil
	}
	ended := map[string]tail.Mark{}
	maps.Copy(ended, s.Ended)
	ended[topic], s.Ended = at, ended
	return write(ctx, r, kindSubscription, client, s.without(topic))
}

// Reseal moves every credential that is under the former root token to the present one.
func (r *Registry) Reseal(ctx context.Context) error {
	return r.edit(ctx, func() error {
		for _, listed := range r.Subscriptions() {
			if s, ok := r.Subscription(listed.Client); ok && s.underFormerKey {
				if err := r.sealAndWrite(ctx, s); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
