package writes

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/internal/seal"
)

type fakeHeaders map[string]string

func (h fakeHeaders) Get(name string) string { return h[name] }

// What testdata/sealed-v1.json holds. Records like these are in users' topics,
// so a later version must still open them.
var (
	goldenRing = seal.NewRing([]string{"a-secret-for-the-golden-records-only"})
	goldenHead = head{
		Endpoint: "POST /photos", Owner: owner{Headers: []string{"Cookie"}, Digest: []byte{1, 2}}, Fingerprint: []byte{3},
		Ticket: "TICKET", Steps: []string{"upload"}, Bulk: true, Callback: "https://hooks.example/7",
	}
	goldenWork = work{Key: "k", LastRetry: 1798900000000, Plan: plan.Plan{
		Result: 1, Each: "items", Variables: map[string][]string{"id": {"7"}}, Header: map[string]string{"Cookie": "a=b"},
		Steps: []plan.Step{{
			Name: "upload", Method: "POST", Upstream: "photos", Base: "http://photos.example", Template: "/uploads/{id}",
			Vars: map[string]string{"id": "body.id"}, Body: plan.Value{Fields: []plan.Value{{Name: "image", Source: "body.image"}}},
			Forward: []string{"Cookie"}, TimeoutMS: 5000, Retries: 10, Repeatable: true,
		}},
	}}
	goldenAnswer = Response{Status: 201, Header: map[string]string{"Location": "/photos/7"}, Detail: "d", Upstream: "photos", Link: "/p/7"}
)

func opensAs[T any](t *testing.T, sealed []byte, place string, want T) {
	t.Helper()
	got, body, err := unpack[T](goldenRing, place, sealed)
	if err != nil || !reflect.DeepEqual(got, want) || string(body) != "a\nbody" {
		t.Errorf("%s: got %+v, %q, %v", place, got, body, err)
	}
	if _, _, err := unpack[T](goldenRing, place+"0", sealed); err == nil {
		t.Errorf("%s opens at another place too", place)
	}
}

func TestSealedPartsOfFormat1StillOpen(t *testing.T) {
	var golden struct{ Head, Work, Answer []byte }
	text, err := os.ReadFile("testdata/sealed-v1.json")
	if err == nil {
		err = json.Unmarshal(text, &golden)
	}
	if err != nil {
		t.Fatal(err)
	}
	opensAs(t, golden.Head, headPlace("slot", "claim"), goldenHead)
	opensAs(t, golden.Work, workPlace("slot", "claim"), goldenWork)
	opensAs(t, golden.Answer, "slot/claim/answer/0", goldenAnswer)
}

func TestSignaturesMatchTheStandardWebhooksExample(t *testing.T) {
	key, err := base64.StdEncoding.DecodeString("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	got := sign([][]byte{key}, "msg_p5jXN8AQM9LWM0D4loKWxJek", time.Unix(1614265330, 0), []byte(`{"test": 2432232314}`))
	want := http.Header{
		"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"}, "Webhook-Timestamp": {"1614265330"},
		"Webhook-Signature": {"v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestOnlyTheSameCallerIsTheOwner(t *testing.T) {
	part := rapid.SampledFrom([]string{"", "a", "b", "ab"})
	draw := func(t *rapid.T) Caller {
		c := Caller{Issuer: part.Draw(t, "issuer"), Headers: fakeHeaders{"Authorization": "token" + part.Draw(t, "token")}}
		if c.Issuer != "" {
			c.Subject = part.Draw(t, "subject")
		}
		return c
	}
	rapid.Check(t, func(t *rapid.T) {
		first, second := draw(t), draw(t)
		want := first.Issuer == second.Issuer && first.Subject == second.Subject
		if first.Subject == "" {
			want = first.header("Authorization") == second.header("Authorization")
		}
		if got := first.owner([]string{"Authorization"}).is(second); got != want {
			t.Fatalf("%v owns what %v made: %v", second, first, got)
		}
	})
}

func TestWorkThatFormat1CannotHoldIsClosedToItsReaders(t *testing.T) {
	for want, todo := range map[bool]work{true: goldenWork, false: {Captured: []byte("{}")}} {
		sealed := pack(goldenRing, todo.place("slot", "claim"), todo, nil)
		if _, _, err := unpack[work](goldenRing, workPlace("slot", "claim"), sealed); (err == nil) != want {
			t.Errorf("a reader of format 1 gets %v for %+v", err, todo)
		}
		if got, _, err := unpackWork(goldenRing, "slot", "claim", sealed); err != nil || got.Key != todo.Key || string(got.Captured) != string(todo.Captured) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}
