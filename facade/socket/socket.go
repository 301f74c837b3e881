// Package socket does an HTTP server's I/O more cheaply than the server would:
// it times connections, and sends bodies that are already in memory.
package socket

// Concurrency: a connection has one reader and one writer at a time, and only
// its server calls Busy, Idle and Body. The phases are atomic because a shutdown
// may close it from another goroutine.

import (
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// Listen opens a TCP port whose connections have limits. Their server must call
// Busy and Idle. A deadline that is set by hand holds until the next such call.
func Listen(address string, limits Limits) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &listener{l.(*net.TCPListener), limits}, nil
}

type listener struct {
	*net.TCPListener
	limits Limits
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &conn{limits: &l.limits}
	c.body.to = c
	c.phase.Store(busy)
	// The write deadline is already due, so the first Write starts its time.
	if err := errors.Join(c.open(accepted), accepted.SetWriteDeadline(time.Now())); err != nil {
		return nil, errors.Join(err, accepted.Close())
	}
	return c, nil
}

type conn struct {
	transport
	limits *Limits
	// readArmed and writeArmed are the phases in which SetReadDeadline and SetWriteDeadline were last called.
	phase, readArmed, writeArmed atomic.Uint64
	// answering is the phase in which Limits.Write began to run, or 0.
	answering atomic.Uint64
	body      body
}

func (c *conn) Read(p []byte) (int, error) {
	// Most requests arrive whole in the Read that ends the idle phase.
	if phase := c.phase.Load(); phase&busy != 0 {
		// What was written so far, such as a TLS handshake or 100 Continue, was not the answer.
		c.answering.Store(0)
		if c.readArmed.Load() != phase {
			if err := c.SetReadDeadline(time.Now().Add(c.limits.Read)); err != nil {
				return 0, err
			}
		}
	}
	for {
		n, err := c.transport.Read(p)
		if !c.leftOver(err, &c.readArmed) || c.SetReadDeadline(time.Now().Add(c.limits.Idle)) != nil {
			return n, err
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.body.pending {
		c.body.head = append(c.body.head, p...)
		return len(p), nil
	}
	return c.send(p, nil)
}

func (c *conn) send(head, data []byte) (sent int, err error) {
	for len(head)+len(data) > 0 {
		n, err := c.sendSome(head, data)
		sent, head, data = sent+n, head[min(n, len(head)):], data[max(n-len(head), 0):]
		if c.leftOver(err, &c.writeArmed) && c.leftOver(err, &c.answering) {
			c.answering.Store(c.phase.Load())
			err = c.Conn.SetWriteDeadline(time.Now().Add(c.limits.Write))
		}
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}
