// Package wire asks one Kafka broker the four questions that a proof of being
// caught up needs. It is built on kafka-go's protocol package, below
// kafka.Client, which caches metadata and hides topic ids, leader epochs and
// where a batch ends.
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
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/portico-bff/portico/bus/cluster"
)

// maxReply is above any real reply, and below what the first bytes of a TLS or
// HTTP answer spell when read as a length.
const maxReply = 128 << 20

// versions are those spoken here. Kafka has had them all since 2.8, whose
// Metadata version 10 brought topic ids.
var versions = map[protocol.ApiKey]int16{
	protocol.ApiVersions:          0,
	protocol.SaslHandshake:        1,
	protocol.SaslAuthenticate:     0,
	protocol.Metadata:             10,
	protocol.ListOffsets:          5,
	protocol.OffsetForLeaderEpoch: 3,
	protocol.Fetch:                11,
}

func init() {
	// An override leaves kafka-go's own Metadata in place for its other users.
	protocol.RegisterOverride(&metadataRequest{}, &metadataRequest{}, metadataWithIDs)
	protocol.Register(&epochRequest{}, &epochResponse{})
}

// Conn is a connection to one broker. Only Close may be called concurrently.
// After an error from any method it is good for nothing else.
type Conn struct {
	socket  *patientConn
	reader  *bufio.Reader
	unwatch func() bool
	serial  int32
	reply   []byte
}

// patientConn fails when the peer is silent for a whole timeout, however long
// a reply that keeps arriving takes.
type patientConn struct {
	net.Conn
	timeout time.Duration
}

func (c *patientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *patientConn) Write(p []byte) (int, error) {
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
	c := &Conn{socket: &patientConn{socket, timeout}}
	c.reader = bufio.NewReader(c.socket)
	c.unwatch = context.AfterFunc(ctx, func() { _ = socket.Close() })

	err = c.checkVersions()
	if o.TLS == nil && hungUp(err) {
		err = fmt.Errorf("%w (does it expect TLS?)", err)
	}
	if err == nil && o.SASL != nil {
		if err = c.authenticate(ctx, o.SASL, addr); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("SASL %s authentication failed (check the user, password and mechanism): %w", o.SASL.Name(), err)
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

func hungUp(err error) bool { return errors.Is(err, io.EOF) }

func (c *Conn) checkVersions() error {
	var reply apiversions.Response
	if err := c.call(&apiversions.Request{}, &reply); err != nil {
		return err
	}
	for _, key := range []protocol.ApiKey{protocol.Metadata, protocol.ListOffsets, protocol.OffsetForLeaderEpoch, protocol.Fetch} {
		spoken := slices.ContainsFunc(reply.ApiKeys, func(k apiversions.ApiKeyResponse) bool {
			return k.ApiKey == int16(key) && k.MinVersion <= versions[key] && versions[key] <= k.MaxVersion
		})
		if !spoken {
			return fmt.Errorf("it lacks version %d of the %s request: Kafka 2.8 or later is needed", versions[key], key)
		}
	}
	return nil
}

func (c *Conn) authenticate(ctx context.Context, mechanism sasl.Mechanism, addr string) error {
	var handshake saslhandshake.Response
	if err := c.call(&saslhandshake.Request{Mechanism: mechanism.Name()}, &handshake); err != nil {
		return err
	}
	if handshake.ErrorCode != 0 {
		return fmt.Errorf("the broker offers %v: %w", handshake.Mechanisms, codeError(handshake.ErrorCode))
	}
	// addr has been dialled, so it is well formed.
	host, portText, _ := net.SplitHostPort(addr)
	port, _ := strconv.Atoi(portText)
	ctx = sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: port})

	session, answer, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		var challenge saslauthenticate.Response
		if err := c.call(&saslauthenticate.Request{AuthBytes: answer}, &challenge); err != nil {
			return err
		}
		if challenge.ErrorCode != 0 {
			return codeError(challenge.ErrorCode)
		}
		done, answer, err = session.Next(ctx, challenge.AuthBytes)
	}
	return err
}

// call sends request and decodes the broker's answer into reply.
func (c *Conn) call(request, reply protocol.Message) error {
	body, err := c.exchange(request)
	if err != nil {
		return err
	}
	return protocol.Unmarshal(body, versions[request.ApiKey()], reply)
}

// exchange returns the reply's bytes, which are valid until the next call.
func (c *Conn) exchange(request protocol.Message) (body []byte, err error) {
	defer func() {
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			err = fmt.Errorf("no reply for %s: %w", c.socket.timeout, os.ErrDeadlineExceeded)
		case hungUp(err):
			err = fmt.Errorf("it closed the connection: %w", err)
		}
	}()
	c.serial++
	if err := protocol.WriteRequest(c.socket, versions[request.ApiKey()], c.serial, cluster.ClientID, request); err != nil {
		return nil, err
	}
	var length [4]byte
	if _, err := io.ReadFull(c.reader, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size < 4 || size > maxReply {
		return nil, errors.New("its reply is not Kafka's protocol (is the port right, and does it expect TLS?)")
	}
	c.reply = slices.Grow(c.reply[:0], int(size))[:size]
	if _, err := io.ReadFull(c.reader, c.reply); err != nil {
		return nil, err
	}
	if int32(binary.BigEndian.Uint32(c.reply)) != c.serial {
		return nil, errors.New("it answered another request")
	}
	return c.reply[4:], nil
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
