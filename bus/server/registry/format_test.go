package registry

import (
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/portico-bff/portico/internal/kafka/tail"
)

const (
	demoID = "sha256-2a97516c354b68848cdbd8f54a226a0a55b21ed138e207ad6c5cbb9c00aa5aea"

	goldenToken        = `{"v":1,"value":{"name":"shop"}}`
	goldenClaim        = `{"v":1,"value":{"publisher":"shop"}}`
	goldenTally        = `{"v":1,"value":{"at":{"log":"0f","offsets":[4,2]},"events":{"items":6}}}`
	goldenSubscription = `{"v":1,"value":{"group":"changes.bus.abc","from":{"log":"0f","offsets":[1,2]},"topics":["items"],` +
		`"ended":{"old":{"log":"0f","offsets":[3,2]}},"callback":"https://app.example/hooks",` +
		`"sealed_uuid":"jztiBiDgbNN9EVXQc6fkt31KZvt2ULida8k+YGQKhZRWHg==","timeout_ms":500,"max":100}}`
)

// replay gives a registry keys and values in turn; "" is a tombstone.
func replay(t *testing.T, log ...string) *Registry {
	r, err := Open(Options{RootToken: "root-token", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(log); i += 2 {
		record := tail.Record{Offset: int64(i / 2), Key: []byte(log[i])}
		if log[i+1] != "" {
			record.Value = []byte(log[i+1])
		}
		r.apply(record)
	}
	return r
}

func expectEncoding[T any](t *testing.T, value T, want string) {
	t.Helper()
	if got, err := encode(value); err != nil || string(got) != want {
		t.Errorf("wrote %s (%v), want %s", got, err, want)
	}
}

func TestFormat1(t *testing.T) {
	r := replay(t, "token/"+demoID, goldenToken, "claim/items/A", goldenClaim, "subscription/"+demoID, goldenSubscription, "tally/events", goldenTally)
	client, _ := r.Client(IDOf("demo"))
	s, _ := r.Subscription(demoID)
	if client.Name != "shop" || r.Owner("items") != "shop" || s.UUID != "secret" || s.Max != 100 ||
		!reflect.DeepEqual(s.From, tail.Mark{Log: "0f", Offsets: []int64{1, 2}}) || r.Tally().Events["items"] != 6 {
		t.Errorf("read %+v, %q, %+v and %+v", client, r.Owner("items"), s, r.Tally())
	}
	expectEncoding(t, client, goldenToken)
	expectEncoding(t, claim{Publisher: "shop"}, goldenClaim)
	expectEncoding(t, s, goldenSubscription)
	expectEncoding(t, *r.Tally(), goldenTally)
}

func TestUnreadableRecordsGrantNothing(t *testing.T) {
	for _, value := range []string{`{"v":1,"value":7}`, "junk", ""} {
		r := replay(t, "token/"+demoID, goldenToken, "subscription/"+demoID, goldenSubscription, "token/"+demoID, value, "future/kind", "{}")
		if _, err := r.Client(demoID); err == nil || len(r.Subscriptions()) > 0 {
			t.Errorf("after %q the token or its subscription stands", value)
		}
	}
}

func TestSealedUUIDOpensOnlyForItsCallback(t *testing.T) {
	r := replay(t, "subscription/root", strings.Replace(goldenSubscription, "app.example", "other.example", 1))
	if s, _ := r.Subscription(Root.ID); !s.Locked || s.UUID != "" {
		t.Errorf("got %+v", s)
	}
}

func TestEarliestStandingClaimWins(t *testing.T) {
	rival := strings.Replace(goldenClaim, "shop", "rival", 1)
	if owner := replay(t, "claim/items/Z", goldenClaim, "claim/items/A", rival).Owner("items"); owner != "shop" {
		t.Errorf("the owner is %q", owner)
	}
	if topics := replay(t, "claim/items/Z", goldenClaim, "claim/items/Z", "").Topics(); len(topics) != 0 {
		t.Errorf("%v remain", topics)
	}
}
