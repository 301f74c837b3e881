package cache

import "time"

// Instant is a moment on both the monotonic and the wall clock. Ages take the
// greater of the two: the first stands still while a virtual machine is
// suspended, and the second can be set back.
type Instant struct{ mono, wall int64 }

var origin = time.Now()

// Now returns the present moment.
func Now() Instant { return At(time.Now()) }

// At converts a time that this process read from its clock.
func At(t time.Time) Instant {
	return Instant{mono: int64(t.Sub(origin)), wall: t.UnixNano()}
}

// IsZero reports whether i was never set.
func (i Instant) IsZero() bool { return i.wall == 0 }

// Add returns the moment d after i.
func (i Instant) Add(d time.Duration) Instant {
	return Instant{i.mono + int64(d), i.wall + int64(d)}
}

// Since returns how long after earlier i is, by the clock that says more.
func (i Instant) Since(earlier Instant) time.Duration {
	return time.Duration(max(i.mono-earlier.mono, i.wall-earlier.wall))
}

// Before orders two moments by the monotonic clock.
func (i Instant) Before(other Instant) bool { return i.mono < other.mono }

// Earliest returns the earlier of two moments. One that is unset never wins.
func Earliest(a, b Instant) Instant {
	switch {
	case a.IsZero():
		return b
	case b.IsZero():
		return a
	}
	return Instant{min(a.mono, b.mono), min(a.wall, b.wall)}
}
