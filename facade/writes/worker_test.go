package writes

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/upstreams"
)

// A rebalance gives a job back to the replica whose attempt is still waiting for
// Kafka to take its End. Only an attempt whose sender has gone may be given up.
func TestAReplicaDoesNotGiveUpOnItsOwnLiveAttempt(t *testing.T) {
	c, err := config.Parse("test.yaml", []byte("upstreams: {api: {url: 'http://127.0.0.1:1'}}\nendpoints: {POST /w: {steps: ['POST api:/w']}}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		s := New(c, Options{Logger: slog.New(slog.DiscardHandler)})
		defer s.end()
		// With no upstream in the set, nothing can be sent.
		s.Configure(c, &upstreams.Set{}, nil)
		now := time.Now()
		e, err := s.ledger.Claim(t.Context(), "slot", ledger.Record{Claim: "c", At: ledger.At(now), Expires: ledger.At(now.Add(time.Hour)), Jobs: 1, Sealed: []byte("work")})
		if err != nil || !s.record(e.Slot, e.Expires, ledger.Record{Kind: ledger.Begin, Claim: "c", By: "me", At: ledger.At(now), Until: ledger.At(now.Add(time.Second))}) {
			t.Fatal(err)
		}
		s.sending.Store("me", nil)
		held, release := context.WithCancel(t.Context())
		defer release()
		go (&runner{Service: s, entry: e, held: held}).run(&submission{work: work{Plan: plan.Compile(c, &c.Endpoints[0].Value)}, items: [][]byte{nil}})

		time.Sleep(time.Minute)
		if got := e.Job(0).Final; got != "" {
			t.Fatalf("the job is %s while its sender lives", got)
		}
		s.sending.Delete("me")
		time.Sleep(time.Minute)
		if got := e.Job(0).Final; got != ledger.Unknown {
			t.Fatalf("the job is %q after its sender has gone", got)
		}
	})
}
