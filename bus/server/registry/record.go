package registry

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/portico-bff/portico/internal/kafka/tail"
)

// format is the version of every record written here.
const format = 1

// ErrNewer refuses what depends on a record of a later format. That record still
// stands: it is never taken for deleted, and never written over.
var ErrNewer = errors.New("a later version of Portico stored this: use a replica of that version")

// The kinds of record. A key is a kind, a slash and an id.
const (
	kindToken        = "token"        // id: the client's id
	kindClaim        = "claim"        // id: the topic, a slash and a random word
	kindSubscription = "subscription" // id: the client's id
	kindGone         = "gone"         // id: the client's id
	kindTally        = "tally"        // id: "events"
)

// Client is the holder of a token.
type Client struct {
	// ID stands for the token, and cannot be used as one.
	ID string `json:"-"`
	// Name is what others see. Topics belong to a name, so that a token can be replaced.
	Name string `json:"name"`
}

// Root is the holder of the root token.
var Root = Client{ID: "root", Name: "root"}

const idPrefix = "sha256-"

// IDOf returns the client id for a token.
func IDOf(token string) string {
	sum := sha256.Sum256([]byte(token))
	return idPrefix + hex.EncodeToString(sum[:])
}

// IsID tells a client id from a token, which is shorter.
func IsID(s string) bool {
	return len(s) == len(idPrefix)+2*sha256.Size && strings.HasPrefix(s, idPrefix)
}

// claim is a bid for a topic; the earliest that stands wins. Each has a key of
// its own, since compaction would keep the last of those that shared one.
type claim struct {
	Publisher string `json:"publisher"`

	offset int64
}

// Subscription says what a client is sent. Its slices and maps are never changed.
type Subscription struct {
	Client string `json:"-"`
	// Group is the consumer group that holds its progress.
	Group string `json:"group"`
	// From is where the events ended when it was first made.
	From tail.Mark `json:"from"`
	// Topics are sorted.
	Topics []string `json:"topics"`
	// Ended holds, for each topic that its publisher deleted, where the events
	// ended then: those already published are still owed.
	Ended    map[string]tail.Mark `json:"ended,omitempty"`
	Callback string               `json:"callback"`
	// SealedUUID is the callback's credential, encrypted.
	SealedUUID []byte `json:"sealed_uuid"`
	TimeoutMS  int    `json:"timeout_ms"`
	Max        int    `json:"max"`

	// UUID is SealedUUID in the clear, unless Locked.
	UUID string `json:"-"`
	// Locked says that it was sealed under a root token that this replica lacks.
	Locked bool `json:"-"`
	// Revision changes with each write.
	Revision int64 `json:"-"`
	// Gone says that its callback has answered 410 since it was last written.
	Gone bool `json:"-"`
	// Newer says that it or its token is stored in a later format. Only Client can be relied on.
	Newer bool `json:"-"`

	underFormerKey bool
}

// gone says that the callback of one revision of a subscription answered 410. It
// is a record of its own, so that it cannot overwrite a subscription made meanwhile.
type gone struct {
	Revision int64 `json:"revision"`
}

// Tally counts each topic's events before a mark.
type Tally struct {
	At     tail.Mark        `json:"at"`
	Events map[string]int64 `json:"events"`
}

type envelope[T any] struct {
	Format int `json:"v"`
	Value  T   `json:"value"`
}

func encode[T any](value T) ([]byte, error) { return json.Marshal(envelope[T]{format, value}) }

// decode returns nil for a tombstone.
func decode[T any](data []byte) (*T, error) {
	if data == nil {
		return nil, nil
	}
	var e envelope[json.RawMessage]
	switch err := json.Unmarshal(data, &e); {
	case err != nil:
		return nil, err
	case e.Format > format:
		return nil, fmt.Errorf("%w (its format is %d, and this one reads %d)", ErrNewer, e.Format, format)
	case e.Format != format:
		return nil, errors.New("it has no format")
	}
	value := new(T)
	return value, json.Unmarshal(e.Value, value)
}
