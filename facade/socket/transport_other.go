//go:build !(linux && (amd64 || arm64)) || purego

package socket

import "net"

// transport is the connection as it is, where Portico has no quicker way.
type transport struct{ net.Conn }

func (t *transport) open(c *net.TCPConn) error {
	t.Conn = c
	return nil
}

// sendSome sends at least the start of head followed by data, or fails.
func (t *transport) sendSome(head, data []byte) (int, error) {
	n, err := (&net.Buffers{head, data}).WriteTo(t.Conn)
	return int(n), err
}
