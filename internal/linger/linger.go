// Package linger refuses an HTTP request whose body is still arriving.
package linger

import (
	"io"
	"net"
	"time"
)

// patience bounds how long a refused client keeps its connection.
const patience = 10 * time.Second

// Answer writes a response that says Connection: close, discards what the client
// sends until it hangs up, and closes conn. Closing with bytes unread would reset
// the connection, and the client would not see the response (RFC 9112 §9.6).
func Answer(conn net.Conn, response io.WriterTo) {
	defer conn.Close()
	if conn.SetDeadline(time.Now().Add(patience)) != nil {
		return
	}
	if _, err := response.WriteTo(conn); err == nil {
		_, _ = io.Copy(io.Discard, conn) // however it ends, there is no more to say
	}
}
