package outflow

import (
	"math/rand/v2"
	"net"
	"slices"
	"testing"
)

type client struct {
	net.Conn
	hold   *Hold
	body   int
	closed bool
}

func (c *client) Close() error {
	c.closed = true
	return nil
}

func TestOnlyTheOldestReadersAreDroppedAndASharedBodyCountsOnce(t *testing.T) {
	const size, fit = 100, 4
	budget, random := NewBudget(fit*size), rand.New(rand.NewPCG(1, 2))
	var bodies [8][size]byte
	var clients []*client
	// reading lists the bodies being read, by their newest reader.
	reading := func() (held []int) {
		for _, c := range slices.Backward(clients) {
			if !c.closed && !slices.Contains(held, c.body) {
				held = append(held, c.body)
			}
		}
		return held
	}
	for step := range 5000 {
		if i := random.IntN(20); i < len(clients) {
			_ = clients[i].hold.Close()
			clients = slices.Delete(clients, i, i+1)
		} else {
			c := &client{body: random.IntN(len(bodies))}
			clients = append(clients, c)
			want := reading()
			c.hold = budget.Hold(c, bodies[c.body][:])
			if got := reading(); !slices.Equal(got, want[:min(len(want), fit)]) {
				t.Fatalf("step %d: of %v, %v are left", step, want, got)
			}
		}
		if used := budget.Used(); used != int64(size*len(reading())) {
			t.Fatalf("step %d: %d bytes are counted for %v", step, used, reading())
		}
	}
	if budget.Dropped() == 0 {
		t.Error("nobody was ever dropped")
	}
}
