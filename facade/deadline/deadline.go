// Package deadline makes moving a connection's deadline later nearly free. The
// server moves three for each request, and the runtime's timers made that a
// twentieth of the cost of a cached page.
package deadline

// Locking: each direction has a mutex, held only to compare and arm. It lets one
// goroutine cut short another's Read or Write, as net.Conn promises.

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// Lazy returns a listener whose connections keep an earlier deadline armed, and
// go on if it fires before the one that was last asked for.
func Lazy(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: accepted, read: timer{arm: accepted.SetReadDeadline}, write: timer{arm: accepted.SetWriteDeadline}}, nil
}

type conn struct {
	net.Conn
	read, write timer
}

// timer is one direction's deadline. A zero time means none.
type timer struct {
	mu            sync.Mutex
	wanted, armed time.Time
	arm           func(time.Time) error
}

func (t *timer) set(wanted time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.wanted = wanted; wanted.IsZero() || !t.armed.IsZero() && !wanted.Before(t.armed) {
		return nil
	}
	t.armed = wanted
	return t.arm(wanted)
}

// early reports whether err is only the armed deadline, and then arms the wanted one.
func (t *timer) early(err error) bool {
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.wanted.IsZero() && !time.Now().Before(t.wanted) {
		return false
	}
	t.armed = t.wanted
	return t.arm(t.wanted) == nil
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.read.set(t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.write.set(t) }
func (c *conn) SetDeadline(t time.Time) error      { return errors.Join(c.read.set(t), c.write.set(t)) }

func (c *conn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); !c.read.early(err) {
			return n, err
		}
	}
}

func (c *conn) Write(p []byte) (written int, err error) {
	for {
		n, err := c.Conn.Write(p[written:])
		if written += n; !c.write.early(err) {
			return written, err
		}
	}
}
