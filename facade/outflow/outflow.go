// Package outflow bounds the memory that answers hold while clients read them.
// A body stays alive until its last byte is written, even if the cache has let it go.
package outflow

import (
	"crypto/tls"
	"net"
	"sync"
)

// Small is the size up to which a body counts as part of its connection's cost, and needs no Hold.
const Small = 32 << 10

// Budget is the memory for bodies being sent. When it is spent, the clients that
// have been reading longest are disconnected: refusing new answers instead would
// let a few stalled clients shut out all others. It is safe for concurrent use.
type Budget struct {
	limit int64

	mu sync.Mutex
	// bodies are keyed by their first byte, so that a shared page counts once.
	bodies        map[*byte]body
	used, dropped int64
	// holds counts all holds so far, and so orders them.
	holds uint64
}

type body struct {
	size int64
	// newest is the head of a list of its readers.
	newest *Hold
}

// Hold is one client's claim on a body.
type Hold struct {
	budget *Budget
	conn   net.Conn
	// key is nil once the client has been disconnected.
	key          *byte
	order        uint64
	newer, older *Hold
	// buffer is for HoldCopy, and is reused with the Hold.
	buffer []byte
}

const maxPooledBuffer = 1 << 20

var holds = sync.Pool{New: func() any { return new(Hold) }}

// NewBudget returns a budget of this many bytes. A body that is larger is sent alone.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit, bodies: map[*byte]body{}} }

// Hold counts text, which must not be empty, until Close. It allocates nothing.
func (b *Budget) Hold(conn net.Conn, text []byte) *Hold {
	h := holds.Get().(*Hold)
	h.buffer = nil // it would go uncounted
	b.add(h, conn, text)
	return h
}

// HoldCopy is Hold for text that is only lent. The copy is valid until Close.
func (b *Budget) HoldCopy(conn net.Conn, text []byte) (*Hold, []byte) {
	h := holds.Get().(*Hold)
	h.buffer = append(h.buffer[:0], text...)
	b.add(h, conn, h.buffer)
	return h, h.buffer
}

func (b *Budget) add(h *Hold, conn net.Conn, text []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds++
	h.budget, h.conn, h.key, h.order = b, conn, &text[0], b.holds
	held, shared := b.bodies[h.key]
	if shared {
		h.older, held.newest.newer = held.newest, h
	} else {
		held.size = int64(cap(text))
		for b.used > 0 && b.used+held.size > b.limit {
			b.dropOldest()
		}
		b.used += held.size
	}
	held.newest = h
	b.bodies[h.key] = held
}

// dropOldest frees the body that has gone longest without a new reader. The
// lock keeps a connection from starting its next request meanwhile.
func (b *Budget) dropOldest() {
	var oldest body
	for _, held := range b.bodies {
		if oldest.newest == nil || held.newest.order < oldest.newest.order {
			oldest = held
		}
	}
	b.used -= oldest.size
	delete(b.bodies, oldest.newest.key)
	for h := oldest.newest; h != nil; h = h.older {
		h.key = nil
		b.dropped++
		conn := h.conn
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn() // TLS would wait to say goodbye
		}
		_ = conn.Close() // it fails only if it is closed already
	}
}

// Close ends the hold. Call it once, when the body has been written or given up.
func (h *Hold) Close() error {
	h.budget.remove(h)
	*h = Hold{buffer: h.buffer}
	if cap(h.buffer) <= maxPooledBuffer {
		holds.Put(h)
	}
	return nil
}

func (b *Budget) remove(h *Hold) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.key == nil {
		return
	}
	if h.older != nil {
		h.older.newer = h.newer
	}
	switch held := b.bodies[h.key]; {
	case h.newer != nil:
		h.newer.older = h.older
	case h.older != nil:
		b.bodies[h.key] = body{held.size, h.older}
	default:
		b.used -= held.size
		delete(b.bodies, h.key)
	}
}

// Used returns the bytes held now.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Dropped returns how many clients have been disconnected.
func (b *Budget) Dropped() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.dropped
}
