package setup_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/fixtures/apache"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

func parseAccount(addr, sasl string) (*config.Config, error) {
	text := fmt.Sprintf("bus: {root_token: root}\nnotifications:\n  kafka:\n    brokers: [%q]\n    topics: [changes]\n    sasl: %s\n", addr, sasl)
	return config.Parse("portico.yaml", []byte(text), func(string) (string, bool) { return "", false })
}

func TestMistakesInAKafkaAccountAreNamed(t *testing.T) {
	const client = `oauth2: {token_url: "https://id.example/token", client_id: a, client_secret: b}`
	for sasl, want := range map[string]string{
		`{mechanism: OAUTHBEARER, user: a, password: b}`:                       "oauthbearer needs oauth2",
		`{mechanism: plain, ` + client + `}`:                                   "needs user and password",
		`{mechanism: scram-sha-256, user: a, password: "b\a"}`:                 "SCRAM forbids",
		`{mechanism: gssapi}`:                                                  "or oauthbearer",
		`{mechanism: oauthbearer, extensions: {pool: "a\nb"}, ` + client + `}`: "printable ASCII",
	} {
		if _, err := parseAccount("127.0.0.1:9092", sasl); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", sasl, err, want)
		}
	}
}

type arrivals struct{ atomic.Int64 }

func (a *arrivals) Record(tail.Record)      { a.Add(1) }
func (*arrivals) Restart(string)            {}
func (*arrivals) Confirm(string, time.Time) {}

func TestSigningInToKafkaWithClientCredentials(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{"embedded": bearerBroker, "apache": bearerKafka} {
		t.Run(name, func(t *testing.T) {
			addr := start(t)
			// The first token has expired, so the reader must ask for another.
			var granted atomic.Int64
			issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if _, secret, _ := r.BasicAuth(); secret != "right-secret" {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				life := time.Hour
				if granted.Add(1) == 1 {
					life = -time.Hour
				}
				claims := jwt.MapClaims{"sub": "portico", "exp": time.Now().Add(life).Unix()}
				token, _ := jwt.NewWithClaims(jwt.SigningMethodNone, claims).SignedString(jwt.UnsafeAllowNoneSignatureType)
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token)
			}))
			t.Cleanup(issuer.Close)
			account := func(secret string) *config.Kafka {
				c, err := parseAccount(addr, fmt.Sprintf(
					`{mechanism: oauthbearer, extensions: {logicalCluster: lkc-1}, oauth2: {token_url: %q, client_id: portico, client_secret: %s}}`, issuer.URL, secret))
				if err != nil {
					t.Fatal(err)
				}
				return c.Notifications.Kafka
			}
			read := func(k *config.Kafka, h tail.Handler) *tail.Reader {
				r := tail.New(tail.Options{Cluster: setup.Cluster(k), Topics: []string{"changes"}, Logger: slog.New(slog.DiscardHandler)}, h)
				var running sync.WaitGroup
				running.Go(func() { _ = r.Run(t.Context()) })
				t.Cleanup(running.Wait)
				return r
			}

			var seen arrivals
			reader := read(account("right-secret"), &seen)
			if err := poll.Until(t.Context(), "it has a proof", func() bool { return reader.Status().Problem == "" }); err != nil || granted.Load() < 2 {
				t.Fatal(err, granted.Load(), reader.Status().Problem)
			}
			publisher := bus.NewKafkaPublisher(setup.Cluster(account("right-secret")), "changes")
			defer publisher.Close()
			if err := publisher.Updated(t.Context(), "products", "https://shop.example/products/7"); err != nil {
				t.Fatal(err)
			}
			poll.Eventually(t, "the event arrives", func() bool { return seen.Load() > 0 })

			refused := read(account("wrong-secret"), &seen)
			poll.Eventually(t, "the issuer's refusal is named", func() bool { return strings.Contains(refused.Status().Problem, "issuer answered 401") })
			if problem := refused.Status().Problem; strings.Contains(problem, "wrong-secret") {
				t.Errorf("the secret shows: %s", problem)
			}
		})
	}
}

func bearerKafka(t *testing.T) string {
	if !apache.Available() {
		t.Skipf("needs Apache Kafka: export %s=$(.ci/kafka)", apache.LibsVariable)
	}
	k, err := apache.Start(broker.Options{Topics: []string{"changes"}, Users: []broker.User{{Mechanism: "PLAIN", Name: "admin", Password: "admin"}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(k.Close)
	return k.Addrs()[0]
}

// bearerBroker scripts the embedded broker, which lacks the mechanism.
func bearerBroker(t *testing.T) string {
	b, err := broker.Start(broker.Options{Topics: []string{"changes"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	fake := b.Fake()
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		signIn, ok := request.(*kmsg.SASLAuthenticateRequest)
		if !ok {
			return request.ResponseKind(), nil, request.Key() == kmsg.SASLHandshake.Int16()
		}
		token, extensions, _ := strings.Cut(strings.TrimPrefix(string(signIn.SASLAuthBytes), "n,,\x01auth=Bearer "), "\x01")
		reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		_, err := jwt.Parse(token, func(*jwt.Token) (any, error) { return jwt.UnsafeAllowNoneSignatureType, nil })
		if err != nil || extensions != "logicalCluster=lkc-1\x01\x01" {
			reply.SASLAuthBytes = []byte(`{"status":"invalid_token"}`)
		}
		return reply, nil, true
	})
	return b.Addrs()[0]
}
