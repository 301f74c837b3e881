package problem

import "time"

// Error is why a request is refused or has failed. All of it is fit to show to the client.
type Error struct {
	Status   int
	Detail   string
	Upstream string
	// Challenge is the WWW-Authenticate header, for a 401 or a missing scope.
	Challenge  string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }
