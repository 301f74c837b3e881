// Package pause waits in a way that a context can cut short, backs off between
// attempts, and reads how long a server asks for.
package pause

import (
	"context"
	"net/http"
	"strconv"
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

// Wait is Until with no limit.
func Wait(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// RetryAfter reads either form of that header (RFC 9110 §10.2.3).
func RetryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
