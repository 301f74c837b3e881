package bus

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"log/slog"
	"net/http"
)

// DeliveryHeader is set on every delivery from Portico's bus. A receiver that
// publishes what it is sent must then drop each event's Topic, or be sent it again.
const DeliveryHeader = "Portico-Delivery"

// GapHeader is set on a delivery when events were lost before the subscriber got
// them, because it fell further behind than Kafka's retention.
const GapHeader = "Portico-Gap"

// Batch is one delivery to a subscriber.
type Batch struct {
	// Events about one URL are in order. Any may have been delivered before.
	Events []Event
	// Gap says that some events were lost: whatever was built from them should
	// be read again from its source. Such a batch may have no events.
	Gap bool
}

// Receiver returns the handler for a subscription's callback URL, on Portico's
// bus or on Routemaster. uuid is the one given when subscribing; if it is empty,
// every request is refused.
//
// The batch is acknowledged if handle returns nil. An error is logged to slog's
// default, and the bus sends the batch again.
func Receiver(uuid string, handle func(context.Context, Batch) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); uuid == "" || subtle.ConstantTimeCompare([]byte(user), []byte(uuid)) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="events"`)
			http.Error(w, "send the subscription's uuid as the Basic user name", http.StatusUnauthorized)
			return
		}
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "use POST", http.StatusMethodNotAllowed)
			return
		}
		var events []Event
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBatchBytes))
		if err == nil {
			events, err = ParseRequest(r.Header, body)
		}
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
			return
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if err := handle(r.Context(), Batch{Events: events, Gap: r.Header.Get(GapHeader) != ""}); err != nil {
			slog.ErrorContext(r.Context(), "a batch of events was not handled", "events", len(events), "error", err)
			http.Error(w, "the batch was not handled", http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
}
