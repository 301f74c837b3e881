package writes

// Locking: outbox.mu guards next, its counts and failing. A batch belongs to run
// once it is no longer next.

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// announcePatience is how long an answer waits for its notification to be safe.
	announcePatience = time.Second
	// maxBacklog is in bytes. Past it writes are refused, since no notification may be dropped.
	maxBacklog = 32 << 20
	eventCost  = 160
)

// outbox publishes the notifications of writes, and keeps them through an outage.
type outbox struct {
	publisher *bus.Publisher
	logger    *slog.Logger
	wake      chan struct{}

	mu   sync.Mutex
	next *batch
	// events and bytes count next and the batch being published.
	events, bytes int
	failing       bool
}

type batch struct {
	// events has one for each URL and data, so a busy resource costs no more than a quiet one.
	events map[string]bus.Event
	bytes  int
	done   chan struct{}
}

func newBatch() *batch { return &batch{events: map[string]bus.Event{}, done: make(chan struct{})} }

func newOutbox(publisher *bus.Publisher, logger *slog.Logger) *outbox {
	return &outbox{publisher: publisher, logger: logger, wake: make(chan struct{}, 1), next: newBatch()}
}

// add queues notifications. The function that it returns waits until Kafka has
// them, unless that is taking too long, and reports whether it does.
func (o *outbox) add(changes []ledger.Change) (wait func() (published bool)) {
	if o.publisher == nil || len(changes) == 0 {
		return func() bool { return true }
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	b := o.next
	for _, event := range o.validEvents(changes) {
		key := event.URL + " " + string(event.Data)
		if _, queued := b.events[key]; !queued {
			cost := eventCost + 2*len(key)
			b.bytes, o.bytes, o.events = b.bytes+cost, o.bytes+cost, o.events+1
		}
		b.events[key] = event
	}
	o.wakeUp()
	patience := announcePatience
	if o.failing {
		patience = 0
	}
	return func() bool {
		pause.Until(context.Background(), b.done, patience)
		select {
		case <-b.done:
			return true
		default:
			return false
		}
	}
}

// validEvents leaves out, and logs, what Kafka would never take.
func (o *outbox) validEvents(changes []ledger.Change) (events []bus.Event) {
	for _, change := range changes {
		for _, event := range eventsOf(change) {
			if err := event.Validate(); err != nil {
				o.logger.Error("a write cannot be announced", "error", err)
				continue
			}
			events = append(events, event)
		}
	}
	return events
}

func (o *outbox) wakeUp() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes > maxBacklog
}

func (o *outbox) waiting() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.events
}

// flush returns once all that was added is published, or ctx ends.
func (o *outbox) flush(ctx context.Context) {
	o.mu.Lock()
	b := o.next
	o.wakeUp()
	o.mu.Unlock()
	pause.Until(ctx, b.done, drainLimit)
}

func (o *outbox) run(ctx context.Context) {
	for {
		select {
		case <-o.wake:
		case <-ctx.Done():
			if lost := o.waiting(); lost > 0 {
				o.logger.Error("stopping with writes unannounced; other replicas may serve old copies until max_age, or until they are purged", "notifications", lost)
			}
			return
		}
		o.mu.Lock()
		b := o.next
		o.next = newBatch()
		o.mu.Unlock()
		if len(b.events) == 0 || o.publish(ctx, b) {
			o.mu.Lock()
			o.events, o.bytes, o.failing = o.events-len(b.events), o.bytes-b.bytes, false
			o.mu.Unlock()
			close(b.done)
		}
	}
}

// publish reports whether Kafka took the batch before ctx ended.
func (o *outbox) publish(ctx context.Context, b *batch) bool {
	events := make([]bus.Event, 0, len(b.events))
	for _, event := range b.events {
		events = append(events, event)
	}
	for limit := kafkaPatience; ; limit = 30 * time.Second {
		attempt, cancel := context.WithTimeout(ctx, limit)
		err := o.publisher.Publish(attempt, events...)
		cancel()
		if err == nil {
			return true
		}
		o.mu.Lock()
		o.failing = true
		o.mu.Unlock()
		o.logger.Warn("writes cannot be announced yet; still trying", "notifications", o.waiting(), "error", err)
		if !pause.For(ctx, 2*retryPause) {
			return false
		}
	}
}
