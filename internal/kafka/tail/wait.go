package tail

import (
	"context"
	"slices"
	"time"
)

// Reached returns the first unread offset in each known partition of a topic.
func (r *Reader) Reached(topic string) (offsets []int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.partitionsOf(topic) {
		offsets = append(offsets, p.Next)
	}
	return offsets
}

// WaitFor returns once the record at offset has been through Record or has been
// passed over, or with ctx's error. The offset is one of the log that the Reader
// is in: if the topic may have been replaced, use WaitForProof.
func (r *Reader) WaitFor(ctx context.Context, topic string, partition int, offset int64) error {
	return r.waitUntil(ctx, func() bool {
		known := r.partitionsOf(topic)
		return partition < len(known) && known[partition].hasOffset && known[partition].Next > offset
	})
}

// WaitForProof returns once every topic is confirmed as of after the call, or with ctx's error.
func (r *Reader) WaitForProof(ctx context.Context) error {
	now := time.Now()
	return r.waitUntil(ctx, func() bool {
		return !slices.ContainsFunc(r.topics, func(t *topicState) bool { return !t.confirmed.After(now) })
	})
}

// waitUntil calls holds with mu held.
func (r *Reader) waitUntil(ctx context.Context, holds func() bool) error {
	defer context.AfterFunc(ctx, func() {
		r.mu.Lock() // so that the wake-up cannot fall between the check of ctx and Wait
		defer r.mu.Unlock()
		r.advanced.Broadcast()
	})()
	r.mu.Lock()
	defer r.mu.Unlock()
	for !holds() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.advanced.Wait()
	}
	return nil
}
