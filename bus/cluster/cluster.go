// Package cluster says how to reach a Kafka cluster: addresses, TLS and SASL.
package cluster

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// ClientPrefix starts every ClientID.
const ClientPrefix = "portico"

// ClientID is how this process names itself to brokers, in their logs and quotas.
// Replicas that shared a name would share one quota.
func ClientID() string { return clientID }

var clientID = func() string {
	host, _ := os.Hostname() // the process id alone still serves
	return fmt.Sprintf("%s-%s-%d", ClientPrefix, host, os.Getpid())
}()

const (
	dialTimeout = 5 * time.Second
	// metadataTTL bounds how long a producer keeps writing to a former leader:
	// kafka-go refreshes its routes only on this timer.
	metadataTTL = time.Second
)

// Options locates a cluster.
type Options struct {
	// Brokers are host:port addresses; any one that answers is enough.
	Brokers []string
	// TLS is nil for plain TCP.
	TLS *tls.Config
	// SASL is nil for no authentication. See Mechanism.
	SASL sasl.Mechanism
}

// Mechanism returns the SASL mechanism called name: plain, scram-sha-256 or
// scram-sha-512, in any letter case.
func Mechanism(name, user, password string) (sasl.Mechanism, error) {
	var algorithm scram.Algorithm
	switch strings.ToLower(name) {
	case "plain":
		return plain.Mechanism{Username: user, Password: password}, nil
	case "scram-sha-256":
		algorithm = scram.SHA256
	case "scram-sha-512":
		algorithm = scram.SHA512
	default:
		return nil, fmt.Errorf("unknown SASL mechanism %q: use plain, scram-sha-256 or scram-sha-512", name)
	}
	mechanism, err := scram.Mechanism(algorithm, user, password)
	if err != nil {
		// The library's message quotes the password.
		return nil, fmt.Errorf("%s: the user name or password has a character that SCRAM forbids", name)
	}
	return mechanism, nil
}

// Transport returns a new connection pool for kafka.Client and kafka.Writer.
// Its owner calls CloseIdleConnections when done.
func (o Options) Transport() *kafka.Transport {
	return &kafka.Transport{
		ClientID:    clientID,
		DialTimeout: dialTimeout,
		MetadataTTL: metadataTTL,
		TLS:         o.TLS,
		SASL:        o.SASL,
	}
}

// Dialer returns a dialer for single connections.
func (o Options) Dialer() *kafka.Dialer {
	return &kafka.Dialer{ClientID: clientID, Timeout: dialTimeout, TLS: o.TLS, SASLMechanism: o.SASL}
}
