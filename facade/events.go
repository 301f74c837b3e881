package facade

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/internal/problem"
	"github.com/portico-bff/portico/subscriber"
	"github.com/portico-bff/portico/upstreams"
)

const publishTimeout = 5 * time.Second

// evictor is the façade as the subscriber sees it.
type evictor struct {
	*Facade
	leases *leases
}

func (e evictor) Apply(event bus.Event) { e.events.record(event, e.apply(event), e.logger) }

func (e evictor) Gap() { e.gap() }

func (e evictor) Restart(topic string) { e.leases.restart(e.current.Load(), topic) }

func (e evictor) Confirm(topic string, asOf time.Time) {
	e.leases.confirm(e.current.Load(), topic, asOf)
}

func (e evictor) Doubt(topic, template string) {
	g := e.current.Load()
	if template != "" {
		g.set.Doubt(template)
		return
	}
	for _, listed := range g.config.Notifications.Kafka.Topics {
		if listed.Name == topic && listed.URL == "" {
			for _, u := range concerned(g.set, listed) {
				g.set.DoubtUpstream(u)
			}
		}
	}
}

func (f *Facade) gap() {
	f.logger.Warn("the bus reports lost events, so everything is checked again")
	f.current.Load().set.DoubtAll()
}

// apply carries out an event on this replica, and reports whether its URL is an upstream's.
func (f *Facade) apply(event bus.Event) (matched bool) {
	set := f.current.Load().set
	if event.Type != bus.Noop {
		change := upstreams.Change{URL: event.URL, Deleted: event.Type == bus.Delete}
		if len(event.Data) > 0 {
			change.Appended = gjson.GetBytes(event.Data, "appended").Bool()
			for _, group := range gjson.GetBytes(event.Data, "groups").Array() {
				change.Groups = append(change.Groups, group.String())
			}
		}
		matched = set.Evict(change)
	}
	if event.Type == bus.Create || event.Type == bus.Noop {
		matched = set.Announce(event.URL)
	}
	return matched
}

// publish tells the other replicas. It returns once Kafka has the news.
func (f *Facade) publish(gap bool, events []bus.Event) error {
	ctx, cancel := context.WithTimeout(context.Background(), publishTimeout)
	defer cancel()
	if gap {
		if err := f.publisher.Gap(ctx); err != nil {
			return err
		}
	}
	return f.publisher.Publish(ctx, events...)
}

// Receive applies and publishes the events that were posted to the admin port.
func (f *Facade) Receive(header http.Header, body []byte) *problem.Error {
	events, err := bus.ParseRequest(header, body)
	if err != nil {
		return &problem.Error{Status: http.StatusBadRequest, Detail: err.Error()}
	}
	if f.subscriber != nil && f.publisher == nil {
		return &problem.Error{Status: http.StatusConflict, Detail: "No Kafka topic can carry this to the other replicas; add one with no url, heartbeat or upstreams."}
	}
	gap := header.Get(bus.GapHeader) != ""
	if gap {
		f.gap()
	}
	matched := make([]bool, len(events))
	for i, event := range events {
		matched[i] = f.apply(event)
		if header.Get(bus.DeliveryHeader) != "" {
			// A bus on the same Kafka topic would deliver it again, for ever.
			events[i].Topic = ""
		}
	}
	if f.publisher != nil {
		if err = f.publish(gap, events); err == nil {
			return nil // they are listed and counted when they come back from Kafka
		}
	}
	for i, event := range events {
		f.events.record(event, matched[i], f.logger)
	}
	if err != nil {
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
		Cluster: setup.Cluster(kafka), Topics: setup.Topics(kafka), Registry: setup.Registry(kafka),
		MaxLag: c.Notifications.MaxLag.Duration, Logger: f.logger,
	}, evictor{f, &leases{logger: f.logger, proofs: map[string]time.Time{}}})
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	if topic := kafka.PublishTopic(); topic != "" {
		f.publisher = bus.NewKafkaPublisher(setup.Cluster(kafka), topic)
	}
	return nil
}
