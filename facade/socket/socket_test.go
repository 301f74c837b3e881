package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

const short, never = 30 * time.Millisecond, time.Hour

// flood is far more than a socket holds.
var flood = bytes.Repeat([]byte("0123456789"), 2<<20)

func connect(t *testing.T, limits Limits) (server, client net.Conn) {
	t.Helper()
	l, err := Listen("127.0.0.1:0", limits)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if client, err = net.Dial("tcp", l.Addr().String()); err == nil {
		server, err = l.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	// A deadline that fails to fire shows as a closed connection.
	giveUp := time.AfterFunc(20*time.Second, func() { server.Close() })
	t.Cleanup(func() { giveUp.Stop(); server.Close(); client.Close() })
	return server, client
}

func read(server net.Conn) error {
	_, err := server.Read(make([]byte, 1))
	return err
}

// receive has the server wait that long for a byte.
func receive(t *testing.T, server, client net.Conn, wait time.Duration) {
	t.Helper()
	time.AfterFunc(wait, func() { _, _ = client.Write([]byte{0}) })
	if err := read(server); err != nil {
		t.Fatal(err)
	}
}

func timesOut(t *testing.T, what string, do func() error) {
	t.Helper()
	began := time.Now()
	if err := do(); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) < short {
		t.Errorf("%s: %v after %v", what, err, time.Since(began))
	}
}

func TestASilentNewConnectionTimesOut(t *testing.T) {
	server, _ := connect(t, Limits{Read: short, Write: never, Idle: never})
	timesOut(t, "the first request", func() error { return read(server) })
}

func TestARequestThatTricklesInTimesOutAfterAnIdlePhaseThatDoesNot(t *testing.T) {
	server, client := connect(t, Limits{Read: short, Write: never, Idle: never})
	if err := server.SetReadDeadline(time.Now()); err != nil {
		t.Fatal(err)
	}
	Idle(server)
	receive(t, server, client, 3*short)
	Busy(server)
	timesOut(t, "the second request", func() (err error) {
		for ; err == nil; time.Sleep(short / 5) {
			_, _ = client.Write([]byte{0})
			err = read(server)
		}
		return err
	})
}

func TestAnIdleConnectionTimesOut(t *testing.T) {
	server, _ := connect(t, Limits{Read: time.Nanosecond, Write: never, Idle: short})
	_ = read(server) // arms the first request's deadline
	Idle(server)
	timesOut(t, "idling", func() error { return read(server) })
}

func TestAnAnswerThatIsNotTakenTimesOut(t *testing.T) {
	server, _ := connect(t, Limits{Read: never, Write: short, Idle: never})
	for range 2 {
		timesOut(t, "the answer", func() error {
			_, err := server.Write(flood)
			return err
		})
		Idle(server)
		Busy(server)
	}
}

func TestAnEarlierAnswersDeadlineLosesNoBytes(t *testing.T) {
	for name, send := range map[string]func(server net.Conn){
		"written": func(server net.Conn) { _, _ = server.Write(flood) },
		"as a body": func(server net.Conn) {
			body := Body(server, flood[100:], nil)
			defer body.Close()
			_, _ = server.Write(flood[:100])
			_, _ = io.Copy(server, body)
		},
	} {
		server, client := connect(t, Limits{Read: never, Write: never, Idle: never})
		if err := server.SetWriteDeadline(time.Now().Add(short)); err != nil {
			t.Fatal(err)
		}
		Idle(server)
		Busy(server)
		go send(server)
		time.Sleep(2 * short) // so that it fires in mid-write
		got := make([]byte, len(flood))
		if _, err := io.ReadFull(client, got); err != nil || !bytes.Equal(got, flood) {
			t.Fatalf("%s, the bytes differ, or: %v", name, err)
		}
	}
}

func TestADeadlineSetByHandReplacesTheLimit(t *testing.T) {
	server, client := connect(t, Limits{Read: time.Nanosecond, Write: never, Idle: never})
	if err := server.SetDeadline(time.Time{}); err != nil {
		t.Fatal(err)
	}
	receive(t, server, client, short)
	timesOut(t, "a short one", func() error { return errors.Join(server.SetDeadline(time.Now().Add(short)), read(server)) })
}

func TestAClientThatLeavesEndsReadsAndWrites(t *testing.T) {
	server, client := connect(t, Limits{Read: never, Write: never, Idle: never})
	client.Close()
	if err := read(server); !errors.Is(err, io.EOF) {
		t.Errorf("a read gave %v", err)
	}
	if n, err := server.Write(flood); !errors.As(err, new(*net.OpError)) || errors.Is(err, net.ErrClosed) || n == len(flood) {
		t.Errorf("a write gave %d, %v", n, err)
	}
}

// A TLS handshake or a 100 Continue is written before an upload, which may take longer than Limits.Write.
func TestAnAnswersTimeDoesNotRunWhileItsRequestArrives(t *testing.T) {
	server, client := connect(t, Limits{Read: never, Write: never, Idle: never})
	writeAfterReading := func() error {
		receive(t, server, client, 0)
		_, err := server.Write([]byte{0})
		return err
	}
	if err := writeAfterReading(); err != nil {
		t.Fatal(err)
	}
	_ = server.(*conn).Conn.SetWriteDeadline(time.Now()) // as if the limit had passed
	if err := writeAfterReading(); err != nil {
		t.Errorf("the answer is lost: %v", err)
	}
	// A stream's listener must not gain time by talking.
	_ = server.SetWriteDeadline(time.Now())
	if err := writeAfterReading(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past a deadline set by hand, a write gave %v", err)
	}
}
