// Package wire asks one Kafka broker what a reader needs to prove that it is
// caught up. kafka.Client cannot: it caches metadata, and hides topic ids, leader
// epochs and where a batch ends. The messages are kmsg's generated ones.
package wire

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/internal/pause"
)

// maxReply is above any real reply, and below what the first bytes of a TLS or
// HTTP answer spell when read as a length.
const maxReply = 128 << 20

// supported gives the versions of each request that Portico can use, and why an older one will not do.
var supported = map[kmsg.Key]struct {
	oldest, newest int16
	neededFor      string
}{
	kmsg.SASLHandshake:        {1, 1, "SASL inside Kafka's own requests"},
	kmsg.SASLAuthenticate:     {0, 2, "SASL inside Kafka's own requests"},
	kmsg.Metadata:             {10, 12, "topic ids (Kafka 2.8 or later)"},
	kmsg.ListOffsets:          {4, 7, "leader epochs"},
	kmsg.OffsetForLeaderEpoch: {2, 4, "leader epochs"},
	kmsg.Fetch:                {9, 12, "leader epochs"},
}

// Conn is a connection to one broker. Only Close may be called concurrently.
// After an error from any method it is good for nothing else.
type Conn struct {
	socket        *idleTimeoutConn
	reader        *bufio.Reader
	unwatch       func() bool
	formatter     *kmsg.RequestFormatter
	offered       []kmsg.ApiVersionsResponseApiKey
	correlationID int32
	buffer        []byte
	ctx           context.Context // that of Dial
	// throttle is how long the last reply, which came at repliedAt, asked to be left alone.
	throttle  time.Duration
	repliedAt time.Time
}

// idleTimeoutConn fails when the peer is silent for a whole timeout, however long
// a reply that keeps arriving takes.
type idleTimeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c *idleTimeoutConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *idleTimeoutConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Dial connects and authenticates. The connection closes when ctx ends, and
// gives up on a broker that is silent for timeout.
func Dial(ctx context.Context, o cluster.Options, addr string, timeout time.Duration) (*Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
	dial := dialer.DialContext
	if o.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: o.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		if o.TLS != nil && hungUp(err) {
			err = fmt.Errorf("%w (does it speak TLS?)", err)
		}
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	c := &Conn{socket: &idleTimeoutConn{socket, timeout}, formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(cluster.ClientID()))}
	c.reader, c.ctx = bufio.NewReader(c.socket), ctx
	c.unwatch = context.AfterFunc(ctx, func() { _ = socket.Close() })

	var versions kmsg.ApiVersionsResponse
	err = c.exchange(&kmsg.ApiVersionsRequest{}, &versions)
	c.offered = versions.ApiKeys
	if o.TLS == nil && hungUp(err) {
		err = fmt.Errorf("%w (does it expect TLS?)", err)
	}
	if err == nil && o.SASL != nil {
		if err = c.authenticate(ctx, o.SASL, addr); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("SASL %s authentication failed (check the credentials and the mechanism): %w", o.SASL.Name(), err)
		}
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection, and any call in progress.
func (c *Conn) Close() {
	c.unwatch()
	_ = c.socket.Close()
}

// Throttled returns an error if the last reply said that the client is over a quota.
func (c *Conn) Throttled() error {
	if c.throttle <= 0 {
		return nil
	}
	return fmt.Errorf("broker %s throttles client %q for %s: raise its Kafka quota", c.socket.RemoteAddr(), cluster.ClientID(), c.throttle)
}

// WaitOutThrottle returns once the broker will listen again (KIP-219). Every call starts with it.
func (c *Conn) WaitOutThrottle() {
	if c.throttle > 0 {
		pause.For(c.ctx, c.throttle-time.Since(c.repliedAt))
	}
}

func hungUp(err error) bool { return errors.Is(err, io.EOF) }

func (c *Conn) authenticate(ctx context.Context, mechanism sasl.Mechanism, addr string) error {
	var handshake kmsg.SASLHandshakeResponse
	if err := c.call(&kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()}, &handshake); err != nil {
		return err
	}
	if handshake.ErrorCode != 0 {
		return fmt.Errorf("the broker offers %v: %w", handshake.SupportedMechanisms, codeError(handshake.ErrorCode))
	}
	// addr has been dialled, so it is well formed.
	host, portText, _ := net.SplitHostPort(addr)
	port, _ := strconv.Atoi(portText)
	ctx = sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: port})

	session, answer, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		var challenge kmsg.SASLAuthenticateResponse
		if err := c.call(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: answer}, &challenge); err != nil {
			return err
		}
		if challenge.ErrorCode != 0 {
			return codeError(challenge.ErrorCode)
		}
		done, answer, err = session.Next(ctx, challenge.SASLAuthBytes)
	}
	return err
}

// call sends request in the newest version that both sides speak.
func (c *Conn) call(request kmsg.Request, reply kmsg.Response) error {
	key := kmsg.Key(request.Key())
	ours := supported[key]
	i := slices.IndexFunc(c.offered, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == request.Key() })
	if i < 0 {
		return fmt.Errorf("it does not offer the %s request", key.Name())
	}
	switch theirs := c.offered[i]; {
	case theirs.MaxVersion < ours.oldest:
		return fmt.Errorf("it offers %s up to version %d, and Portico needs version %d for %s", key.Name(), theirs.MaxVersion, ours.oldest, ours.neededFor)
	case theirs.MinVersion > ours.newest:
		return fmt.Errorf("it offers %s from version %d, and Portico speaks up to version %d: upgrade Portico", key.Name(), theirs.MinVersion, ours.newest)
	}
	request.SetVersion(min(ours.newest, c.offered[i].MaxVersion))
	return c.exchange(request, reply)
}

// exchange decodes the answer into reply, whose byte slices are valid until the next call.
func (c *Conn) exchange(request kmsg.Request, reply kmsg.Response) (err error) {
	defer func() {
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			err = fmt.Errorf("no reply for %s: %w", c.socket.timeout, os.ErrDeadlineExceeded)
		case hungUp(err):
			err = fmt.Errorf("it closed the connection: %w", err)
		}
	}()
	c.WaitOutThrottle()
	c.correlationID++
	if _, err := c.socket.Write(c.formatter.AppendRequest(c.buffer[:0], request, c.correlationID)); err != nil {
		return err
	}
	var size uint32
	if err := binary.Read(c.reader, binary.BigEndian, &size); err != nil {
		return err
	}
	if size < 5 || size > maxReply {
		return errors.New("its reply is not Kafka's protocol (is the port right, and does it expect TLS?)")
	}
	c.buffer = slices.Grow(c.buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(c.reader, c.buffer); err != nil {
		return err
	}
	if int32(binary.BigEndian.Uint32(c.buffer)) != c.correlationID {
		return errors.New("it answered another request")
	}
	body := c.buffer[4:]
	if request.IsFlexible() {
		body = body[1:] // the count of the header's tagged fields, of which Kafka defines none
	}
	reply.SetVersion(request.GetVersion())
	if err := reply.ReadFrom(body); err != nil {
		return err
	}
	if limited, ok := reply.(kmsg.ThrottleResponse); ok {
		millis, _ := limited.Throttle() // every supported version leaves the waiting to the client
		c.throttle, c.repliedAt = time.Duration(millis)*time.Millisecond, time.Now()
	}
	return nil
}

// brokerError is a kafka.Error without the paragraph that describes it.
type brokerError struct{ code kafka.Error }

func (e brokerError) Error() string {
	return fmt.Sprintf("%s (Kafka error %d)", e.code.Title(), int(e.code))
}

func (e brokerError) Unwrap() error { return e.code }

func codeError(code int16) error {
	if code == 0 {
		return nil
	}
	return brokerError{kafka.Error(code)}
}
