package deadline

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func connect(t *testing.T) (server, client net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if client, err = net.Dial("tcp", l.Addr().String()); err == nil {
		server, err = Lazy(l).Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close(); client.Close() })
	return server, client
}

func TestOnlyTheLastDeadlineCounts(t *testing.T) {
	for _, last := range []time.Time{time.Now().Add(time.Hour), {}} {
		server, client := connect(t)
		// Far more than the socket holds, so that the early deadline fires in mid-write.
		sent := bytes.Repeat([]byte("0123456789"), 2<<20)
		if err := errors.Join(server.SetDeadline(time.Now().Add(10*time.Millisecond)), server.SetDeadline(last)); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(50*time.Millisecond, func() { _, _ = io.Copy(client, client) })
		go func() { _, _ = server.Write(sent) }()
		echoed := make([]byte, len(sent))
		if _, err := io.ReadFull(server, echoed); err != nil || !bytes.Equal(echoed, sent) {
			t.Fatalf("the bytes differ, or: %v", err)
		}
	}
}

func TestADeadlineStillFires(t *testing.T) {
	server, _ := connect(t)
	for _, first := range []time.Duration{time.Millisecond, time.Hour} {
		wanted := time.Now().Add(30 * time.Millisecond)
		if err := errors.Join(server.SetReadDeadline(time.Now().Add(first)), server.SetReadDeadline(wanted)); err != nil {
			t.Fatal(err)
		}
		if _, err := server.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().Before(wanted) {
			t.Errorf("after a first deadline of %v: %v, with %v to go", first, err, time.Until(wanted))
		}
	}
}
