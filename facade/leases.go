package facade

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/upstreams"
)

// leases renews each upstream's lease from its topics: the lease is as old as the
// oldest proof among the topics that it depends on. Each method takes the current
// generation, and so follows a reload.
type leases struct {
	logger *slog.Logger

	mu sync.Mutex
	// joined is the generation that topicsOf was worked out for.
	joined *generation
	// topicsOf has the sorted topics of each upstream, by its name.
	topicsOf map[string][]string
	proofs   map[string]time.Time
}

// concerned returns the upstreams that a topic's records can be about.
func concerned(set *upstreams.Set, topic config.Topic) []*upstreams.Upstream {
	if len(topic.Upstreams) == 0 {
		return set.Concerned(topic.URL)
	}
	listed := make([]*upstreams.Upstream, len(topic.Upstreams))
	for i, name := range topic.Upstreams {
		listed[i] = set.Named(name)
	}
	return listed
}

// join works out which topics each upstream of g depends on. The caller holds mu.
func (l *leases) join(g *generation) {
	if l.joined == g {
		return
	}
	topicsOf, all := map[string][]string{}, []string{}
	for _, topic := range g.config.Notifications.Kafka.Topics {
		all = append(all, topic.Name)
		dependants := concerned(g.set, topic)
		if len(dependants) == 0 {
			l.logger.Warn("a topic's url is under no upstream's url or aliases, so its records evict nothing", "topic", topic.Name, "url", shownURL(topic.URL))
		}
		for _, u := range dependants {
			topicsOf[u.Name] = append(topicsOf[u.Name], topic.Name)
		}
	}
	for _, u := range g.set.All() {
		topics := topicsOf[u.Name]
		if len(topics) == 0 {
			topics = all // no topic is about it, so it follows them all
		}
		topics = slices.Compact(slices.Sorted(slices.Values(topics)))
		// The proofs so far say nothing of an upstream that was not listening to them.
		if topicsOf[u.Name] = topics; l.joined != nil && !slices.Equal(topics, l.topicsOf[u.Name]) {
			u.Lease.Restart()
		}
	}
	l.joined, l.topicsOf = g, topicsOf
}

// dependants returns the upstreams that depend on a topic. The caller holds mu.
func (l *leases) dependants(g *generation, topic string) (found []*upstreams.Upstream) {
	l.join(g)
	for _, u := range g.set.All() {
		if _, depends := slices.BinarySearch(l.topicsOf[u.Name], topic); depends {
			found = append(found, u)
		}
	}
	return found
}

func (l *leases) restart(g *generation, topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.proofs, topic)
	for _, u := range l.dependants(g, topic) {
		u.Lease.Restart()
	}
}

func (l *leases) confirm(g *generation, topic string, asOf time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.proofs[topic] = asOf
	for _, u := range l.dependants(g, topic) {
		oldest := asOf
		for _, other := range l.topicsOf[u.Name] {
			if l.proofs[other].Before(oldest) {
				oldest = l.proofs[other]
			}
		}
		if !oldest.IsZero() {
			u.Lease.Confirm(oldest)
		}
	}
}
