package socket

// The server's own timeouts read the clock and move a timer three times a
// request, which is a twentieth of the cost of a cached page. Here a connection goes
// through phases, busy with a request and then idle, and each direction keeps one
// deadline armed. If that fires in a later phase than it was armed in, it is
// renewed; otherwise the time is up.

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// Limits are the times that a client is given.
type Limits struct {
	// Read is for a request to arrive, from its first byte or a new connection.
	Read time.Duration
	// Write is for an answer to be taken, and Idle for the next request to
	// begin. They start once the deadline of an earlier phase has fired.
	Write, Idle time.Duration
}

// busy is the bit of a phase that is set while a request is under way.
const busy = 1

// Busy says that a request has begun to arrive on c, which may be under TLS.
func Busy(c net.Conn) { enter(c, busy) }

// Idle says that c's request has been answered.
func Idle(c net.Conn) { enter(c, 0) }

func enter(c net.Conn, state uint64) {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if timed, ok := c.(*conn); ok && timed.phase.Load()&busy != state {
		timed.phase.Add(1)
	}
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.readArmed.Store(c.phase.Load())
	return c.Conn.SetReadDeadline(t)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.writeArmed.Store(c.phase.Load())
	return c.Conn.SetWriteDeadline(t)
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// leftOver reports whether err is only the deadline of an earlier phase.
func (c *conn) leftOver(err error, armed *atomic.Uint64) bool {
	return err != nil && errors.Is(err, os.ErrDeadlineExceeded) && armed.Load() != c.phase.Load()
}
