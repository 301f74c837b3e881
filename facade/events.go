package facade

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/subscriber"
	"github.com/portico-bff/portico/upstreams"
)

const (
	publishTimeout = 5 * time.Second
	keptEvents     = 50
)

// evictor is the façade as the subscriber sees it. The cache takes the proofs itself.
type evictor struct {
	*cache.Cache
	facade *Facade
}

func (e evictor) Apply(event bus.Event) { e.facade.apply(event) }

// apply carries out an event on this replica.
func (f *Facade) apply(event bus.Event) {
	set, matched := f.current.Load().set, false
	if event.Type != bus.Noop {
		change := upstreams.Change{URL: event.URL, Deleted: event.Type == bus.Delete}
		if len(event.Data) > 0 {
			for _, group := range gjson.GetBytes(event.Data, "groups").Array() {
				change.Groups = append(change.Groups, group.String())
			}
		}
		matched = set.Evict(change)
	}
	if event.Type == bus.Create || event.Type == bus.Noop {
		matched = set.Announce(event.URL)
	}
	f.events.record(event, matched)
}

// publish tells the other replicas, if there is a way to. It returns once Kafka has the events.
func (f *Facade) publish(events ...bus.Event) error {
	if f.publisher == nil || len(events) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), publishTimeout)
	defer cancel()
	return f.publisher.Publish(ctx, events...)
}

// eventLog counts events and keeps the latest for the console.
type eventLog struct {
	mu                 sync.Mutex
	applied, unmatched uint64
	ring               [keptEvents]metrics.Event
}

func (l *eventLog) record(event bus.Event, matched bool) {
	url, _, _ := strings.Cut(event.URL, "?")
	seen := metrics.Event{Time: time.Now(), Type: string(event.Type), URL: url, Matched: matched}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ring[(l.applied+l.unmatched)%keptEvents] = seen
	if matched {
		l.applied++
	} else {
		l.unmatched++
	}
}

func (l *eventLog) report() metrics.Events {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := metrics.Events{Applied: l.applied, Unmatched: l.unmatched, Latest: []metrics.Event{}}
	for n := l.applied + l.unmatched; n > 0 && len(events.Latest) < keptEvents; n-- {
		events.Latest = append(events.Latest, l.ring[(n-1)%keptEvents])
	}
	return events
}

// Receive applies and publishes the events that were posted to the admin port.
func (f *Facade) Receive(header http.Header, body []byte) *problem.Error {
	events, err := bus.ParseEvents(body)
	if err != nil {
		return &problem.Error{Status: http.StatusBadRequest, Detail: err.Error()}
	}
	if f.subscriber != nil && f.publisher == nil {
		return &problem.Error{Status: http.StatusConflict, Detail: "Every Kafka topic has a url, so none can carry this to the other replicas; add one without."}
	}
	if header.Get(bus.GapHeader) != "" {
		f.logger.Warn("the bus reports lost events, so everything is evicted")
		f.cache.Purge()
	}
	for i, event := range events {
		f.apply(event)
		if header.Get(bus.DeliveryHeader) != "" {
			// A bus on the same Kafka topic would deliver it again, for ever.
			events[i].Topic = ""
		}
	}
	if err := f.publish(events...); err != nil {
		f.logger.Warn("events were applied here but not published", "error", err)
		return &problem.Error{Status: http.StatusServiceUnavailable, Detail: "Kafka did not acknowledge the events, so only this replica has applied them; send them again.", RetryAfter: time.Second}
	}
	return nil
}

// subscribe prepares to read and write Kafka, if the config has it.
func (f *Facade) subscribe(c *config.Config) error {
	kafka := c.Notifications.Kafka
	if kafka == nil {
		return nil
	}
	var err error
	f.subscriber, err = subscriber.New(subscriber.Options{
		Cluster: setup.Cluster(kafka), Topics: setup.Topics(kafka), MaxLag: c.Notifications.MaxLag.Duration, Logger: f.logger,
	}, evictor{f.cache, f})
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	if topic := kafka.PublishTopic(); topic != "" {
		f.publisher = bus.NewKafkaPublisher(setup.Cluster(kafka), topic)
	}
	return nil
}
