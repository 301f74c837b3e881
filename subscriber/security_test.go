package subscriber_test

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/subscriber"
)

func TestTLSAndSASL(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, start starter) {
		server, err := broker.SelfSigned()
		must(t, err)
		trusting := &tls.Config{RootCAs: broker.Roots(server)}
		users := []broker.User{
			{Mechanism: "PLAIN", Name: "ann", Password: "secret-1"},
			{Mechanism: "SCRAM-SHA-256", Name: "bob", Password: "secret-2"},
			{Mechanism: "SCRAM-SHA-512", Name: "cyd", Password: "secret-3"},
		}
		kafka := start(t, broker.Options{TLS: server, Users: users})

		subscribe := func(t *testing.T, config *tls.Config, user broker.User) (*world, *witness) {
			w := newWorld(t, kafka, nil, kgo.DialTLSConfig(trusting), users[0].Plain())
			w.create(1)
			o := cluster.Options{Brokers: kafka.Addrs(), TLS: config}
			if user.Name != "" {
				o.SASL, err = cluster.Mechanism(user.Mechanism, user.Name, user.Password)
				must(t, err)
			}
			return w, watch(t, subscriber.Options{Cluster: o, Topics: []subscriber.Topic{{Name: w.topic}}})
		}
		refused := func(name string, config *tls.Config, user broker.User, problem string) {
			t.Run(name, func(t *testing.T) {
				_, s := subscribe(t, config, user)
				s.complains(problem)
				s.eventually("it in the log", func() bool { return s.logged() != "" })
				if said := s.Status().Problem + s.logged(); strings.Contains(said, "secret") {
					t.Errorf("a password shows: %s", said)
				}
			})
		}

		for _, user := range users {
			t.Run(user.Mechanism, func(t *testing.T) {
				w, s := subscribe(t, trusting, user)
				s.sync()
				s.gets(w.publish(1, 3))
			})
			user.Password = "secret-wrong"
			refused(user.Mechanism+" with a wrong password", trusting, user, "authentication failed")
		}
		refused("without SASL", trusting, broker.User{}, "expect SASL")
		refused("without TLS", nil, users[0], "expect TLS")
		refused("with an unknown certificate", &tls.Config{}, users[0], "certificate")
	})
}
