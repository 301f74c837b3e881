package delivery

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/server/registry"
	"github.com/portico-bff/portico/internal/kafka/group"
	"github.com/portico-bff/portico/internal/kafka/tail"
	"github.com/portico-bff/portico/internal/webhook"
)

// courier delivers one share of one subscription.
type courier struct {
	*Dispatcher
	logger   *slog.Logger
	share    group.Share
	progress progress
}

func (c *courier) run(ctx context.Context, first registry.Subscription) {
	checkpoints, err := c.checkpoints(ctx, first, c.share.Partitions)
	if err != nil {
		if ctx.Err() == nil {
			c.logger.Error("cannot deliver", "error", err)
		}
		return
	}
	c.progress.checkpoints = checkpoints
	var committer sync.WaitGroup
	defer committer.Wait()
	// It outlives ctx, so that the last commit follows the last acknowledgement.
	delivering, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	committer.Go(func() { c.keepCommitting(delivering) })

	// Each revision of the subscription starts from what has been acknowledged.
	for range c.Registry.Changes(ctx) {
		if s, ok := c.Registry.Subscription(first.Client); ok && s.Group == first.Group && c.HoldReason(s) == nil {
			c.serve(ctx, s)
		}
	}
}

// serve delivers until s is replaced or ctx ends.
func (c *courier) serve(ctx context.Context, s registry.Subscription) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for range c.Registry.Changes(ctx) {
			if !c.isCurrent(s) {
				cancel()
			}
		}
	}()
	from := map[int]tail.Place{}
	for partition, checkpoint := range c.progress.snapshot() {
		from[partition] = checkpoint.Place
	}
	feed := c.Events.Follow(ctx, from)
	waiting := queue{max: s.Max, timeout: time.Duration(s.TimeoutMS) * time.Millisecond}
	for ctx.Err() == nil {
		c.progress.pass(waiting.takeSkipped())
		chunks, due := await(feed, &waiting)
		if !due {
			if !c.enqueue(ctx, s, chunks, &waiting) {
				return
			}
			continue
		}
		b := waiting.takeBatch()
		if err := c.Sender.Deliver(ctx, message(s, b)); err != nil {
			if errors.Is(err, webhook.ErrGone) {
				// It fails only once s is out of date or the share has ended.
				_ = retries.Retry(ctx, func() (bool, error) { return true, c.Registry.MarkGone(ctx, s) })
			}
			return
		}
		c.progress.pass(b.steps)
	}
}

// await returns more records, or says that a batch is due.
func await(feed <-chan []tail.Chunk, waiting *queue) (chunks []tail.Chunk, due bool) {
	if waiting.isEmpty() {
		return <-feed, false
	}
	left := time.Until(waiting.deadline())
	if waiting.isFull() || left <= 0 {
		return nil, true
	}
	select {
	case chunks = <-feed:
		return chunks, false
	case <-time.After(left):
		return nil, true
	}
}

// enqueue queues the events that s wants and steps over the rest. It reports false
// if s is out of date.
func (c *courier) enqueue(ctx context.Context, s registry.Subscription, chunks []tail.Chunk, waiting *queue) bool {
	now, skippedAny := time.Now(), false
	for _, chunk := range chunks {
		reached := chunk.From
		for _, record := range chunk.Records {
			e := eventIn(record)
			if !s.Wants(e.Topic, record) {
				skippedAny = skippedAny || e.Topic != ""
				continue
			}
			text, _ := e.JSON() // eventIn leaves no invalid Data
			reached = chunk.After(record)
			waiting.add(step{partition: chunk.Partition, to: reached, event: text, at: earlier(record.Time, now)})
		}
		if chunk.Gap {
			c.logger.Warn("events left Kafka before they were delivered; telling the subscriber",
				"partition", chunk.Partition, "offset", chunk.From.Next, "resumes_at", chunk.To.Next)
		}
		if chunk.Gap || reached != chunk.To {
			waiting.add(step{partition: chunk.Partition, to: chunk.To, gap: chunk.Gap})
		}
	}
	// Skipping cannot be undone, and this order would lose an event:
	//  1. another replica adds a topic to s, and answers the client;
	//  2. an event is published to that topic, and is read here;
	//  3. only then does the new s arrive here.
	return !skippedAny || c.Registry.Sync(ctx) == nil && c.isCurrent(s)
}

func (c *courier) isCurrent(s registry.Subscription) bool {
	current, ok := c.Registry.Subscription(s.Client)
	return ok && current.Group == s.Group && current.Revision == s.Revision && !current.Gone && !current.Newer
}

func message(s registry.Subscription, b batch) webhook.Message {
	header := http.Header{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(s.UUID+":x"))}}
	header.Set(bus.DeliveryHeader, "true")
	if b.gap {
		header.Set(bus.GapHeader, "true")
	}
	return webhook.Message{URL: s.Callback, Body: b.body, Header: func() http.Header { return header }}
}

// earlier keeps a producer whose clock is fast from delaying a batch.
func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
