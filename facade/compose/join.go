package compose

import "sync"

// Locking: join.mu guards the rest of it, and is never held while a waiter runs.

// join counts the unfinished work below a let or an ordered list. No goroutine
// blocks on one: whoever finishes the last piece goes on with those who waited.
type join struct {
	mu       sync.Mutex
	pending  int
	finished bool
	waiters  []func(*walk) error
}

// add counts a piece of work, which must end with leave. A nil join counts nothing.
func (j *join) add() {
	if j != nil {
		j.mu.Lock()
		j.pending++
		j.mu.Unlock()
	}
}

// leave ends a piece of work that returned err. An error ends the whole build.
func (w *walk) leave(j *join, err error) error {
	if j == nil || err != nil {
		return err
	}
	var waiters []func(*walk) error
	j.mu.Lock()
	if j.pending--; j.pending == 0 {
		j.finished, waiters, j.waiters = true, j.waiters, nil
	}
	j.mu.Unlock()
	for _, waiter := range waiters {
		if err := waiter(w); err != nil {
			return err
		}
	}
	return nil
}

// after calls then once j has finished. Until then it is unfinished work of own.
func (w *walk) after(j, own *join, then func(*walk) error) error {
	own.add()
	waiter := func(w *walk) error { return w.leave(own, then(w)) }
	j.mu.Lock()
	finished := j.finished
	if !finished {
		j.waiters = append(j.waiters, waiter)
	}
	j.mu.Unlock()
	if finished {
		return waiter(w)
	}
	return nil
}
