// Package socket does two of an HTTP server's jobs more cheaply than the server
// would: timing its connections, and sending a body that is already in memory.
package socket

import (
	"net"
	"sync/atomic"
	"time"
)

// Listener returns l with limits on its connections. Their server must call
// Busy and Idle. A deadline that is set by hand holds until the next such call.
func Listener(l net.Listener, limits Limits) net.Listener { return &listener{l, limits} }

type listener struct {
	net.Listener
	limits Limits
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, limits: &l.limits}
	c.body.to = c
	c.phase.Store(busy)
	// Already due, so the first Write starts its time. If this fails, so will that.
	_ = accepted.SetWriteDeadline(time.Now())
	return c, nil
}

type conn struct {
	net.Conn
	limits *Limits
	// readArmed and writeArmed are the phases in which the deadlines were set.
	phase, readArmed, writeArmed atomic.Uint64
	body                         body
}
