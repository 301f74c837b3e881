//go:build (amd64 || arm64) && !purego

package socket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// transport makes a connection's system calls itself, and leaves the waiting to
// Go's poller. The socket never blocks, so the scheduler need not hear of a call,
// and recvfrom and sendmsg skip the kernel's file layer. That saves about 7%
// of the cost of a cached page.
type transport struct {
	net.Conn
	raw     syscall.RawConn
	in, out call
	// These are the calls' arguments: buffer for in, and message, which points at pieces, for out.
	buffer  []byte
	message syscall.Msghdr
	pieces  [2]syscall.Iovec
}

// call is one direction's system call and its last result.
type call struct {
	// attempt is made once, so that a call allocates nothing.
	attempt func(fd uintptr) (done bool)
	n       int
	errno   syscall.Errno
}

func (t *transport) open(c *net.TCPConn) (err error) {
	t.Conn, t.message.Iov, t.message.Iovlen = c, &t.pieces[0], uint64(len(t.pieces))
	t.in.attempt = func(fd uintptr) bool {
		return t.in.ends(syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer)), 0, 0, 0))
	}
	t.out.attempt = func(fd uintptr) bool {
		return t.out.ends(syscall.RawSyscall(syscall.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&t.message)), syscall.MSG_NOSIGNAL))
	}
	t.raw, err = c.SyscallConn()
	return err
}

// ends reports false if the call must wait. One that cannot block is never interrupted.
func (c *call) ends(n, _ uintptr, errno syscall.Errno) bool {
	c.n, c.errno = int(n), errno
	return errno != syscall.EAGAIN
}

func (c *call) result(name string, waitErr error) (int, error) {
	switch {
	case waitErr != nil:
		return 0, waitErr
	case c.errno != 0:
		return 0, &net.OpError{Op: name, Net: "tcp", Err: os.NewSyscallError(name, c.errno)}
	}
	return c.n, nil
}

func (t *transport) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.buffer = p
	n, err := t.in.result("recvfrom", t.raw.Read(t.in.attempt))
	if t.buffer = nil; n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// sendSome sends at least the start of head followed by data, or fails.
func (t *transport) sendSome(head, data []byte) (int, error) {
	t.pieces = [2]syscall.Iovec{{Base: unsafe.SliceData(head), Len: uint64(len(head))}, {Base: unsafe.SliceData(data), Len: uint64(len(data))}}
	defer clear(t.pieces[:])
	return t.out.result("sendmsg", t.raw.Write(t.out.attempt))
}
