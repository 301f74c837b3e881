package socket

import (
	"io"
	"net"
)

// Loan keeps some bytes as they are until it is returned.
type Loan interface{ Return() }

// Body returns data as the body stream of c's next answer, or nil under TLS. The
// server must flush the header first, and close the stream. Header and data then
// leave in one system call, without data being copied to the server's buffer.
//
// fasthttp does the same, but only for a connection that nothing wraps.
func Body(c net.Conn, data []byte, loan Loan) io.ReadCloser {
	plain, ok := c.(*conn)
	if !ok {
		return nil
	}
	plain.body.data, plain.body.loan, plain.body.pending = data, loan, true
	return &plain.body
}

// body belongs to the goroutine that serves the connection.
type body struct {
	to *conn
	// While pending, what the server writes gathers in head.
	pending    bool
	head, data []byte
	loan       Loan
}

// WriteTo sends the answer. It passes over the server's buffer, which is empty.
func (b *body) WriteTo(io.Writer) (int64, error) {
	size := len(b.data)
	return int64(size), b.send()
}

// Read is for a server that does not use WriteTo.
func (b *body) Read(p []byte) (int, error) {
	if len(b.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, b.data)
	b.data = b.data[n:]
	return n, nil
}

// Close returns the loan. If the body was not wanted, as for HEAD, it sends the header alone.
func (b *body) Close() (err error) {
	if b.pending {
		b.data = nil
		err = b.send()
	}
	if b.loan != nil {
		b.loan.Return()
		b.loan = nil
	}
	return err
}

func (b *body) send() error {
	_, err := b.to.send(b.head, b.data)
	b.head, b.data, b.pending = b.head[:0], nil, false
	return err
}
