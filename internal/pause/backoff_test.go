package pause_test

import (
	"context"
	"errors"
	"io"
	"math"
	"testing"
	"time"

	"github.com/portico-bff/portico/internal/pause"
)

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	b := pause.Backoff{First: time.Second, Longest: 5 * time.Second}
	for failures, want := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 4: b.Longest, math.MaxInt: b.Longest} {
		if got := b.After(failures); got < want*3/4 || got > want*5/4 {
			t.Errorf("after %d failures: %s, want about %s", failures, got, want)
		}
	}
}

func TestRetryNamesTheFailureBeforeItWasCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls := 0
	err := pause.Backoff{}.Retry(ctx, func() (bool, error) {
		if calls++; calls < 3 {
			return true, io.EOF
		}
		cancel()
		return true, ctx.Err()
	})
	if calls != 3 || !errors.Is(err, io.EOF) || !errors.Is(err, context.Canceled) {
		t.Errorf("%d calls ended with %v", calls, err)
	}
}
