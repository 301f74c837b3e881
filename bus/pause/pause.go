// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"time"
)

// For waits for d, and reports whether ctx is still live.
func For(ctx context.Context, d time.Duration) bool { return Until(ctx, nil, d) }

// Until waits for a signal, at most for limit, and reports whether ctx is still live.
func Until(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	select {
	case <-signal:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
