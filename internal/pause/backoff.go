package pause

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// Backoff gives pauses that double from First to Longest. Each varies by a
// quarter either way, so that clients that failed together do not return together.
type Backoff struct{ First, Longest time.Duration }

// After returns the pause that follows that many failures in a row, counted from one.
func (b Backoff) After(failures int) time.Duration {
	d := b.First
	for ; failures > 1 && d < b.Longest; failures-- {
		d *= 2
	}
	d = min(d, b.Longest)
	return d*3/4 + rand.N(d/2+1)
}

// Retry calls attempt until it succeeds or says that trying again is useless. If
// ctx ends first, the error wraps ctx's and the last failure that ctx did not cause.
func (b Backoff) Retry(ctx context.Context, attempt func() (again bool, err error)) error {
	var cause error
	for failures := 1; ; failures++ {
		again, err := attempt()
		if err == nil || !again {
			return err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if !For(ctx, b.After(failures)) {
			return fmt.Errorf("%w (%w)", cause, ctx.Err())
		}
	}
}
