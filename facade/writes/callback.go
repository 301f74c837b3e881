package writes

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/seal"
	"github.com/portico-bff/portico/internal/webhook"
)

// deliveryRound is how long a delivery goes on before it takes up a reloaded config.
const deliveryRound = 10 * time.Minute

// Callback is the body that a Callback-Url receives.
type Callback struct {
	// Type is job.succeeded, job.failed or job.unknown.
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Job       `json:"data"`
}

// signingKeys are never the secrets themselves: a receiver must not be able to read the topic.
func signingKeys(jobs *config.Jobs) [][]byte {
	if len(jobs.SigningKeys) > 0 {
		return jobs.SigningKeys
	}
	var keys [][]byte
	for _, secret := range jobs.Secret {
		key := seal.Derive(secret, "portico callbacks")
		keys = append(keys, key[:])
	}
	return keys
}

// sign returns the headers of the Standard Webhooks scheme, with a signature for each key.
func sign(keys [][]byte, id string, at time.Time, body []byte) http.Header {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {strings.Join(signatures, " ")}}
}

// callBack delivers an ended job's result, if it is due, until it is accepted or answered 410.
func (r *runner) callBack() {
	for r.entry.Job(r.index).Undelivered {
		err := r.deliver()
		done := ledger.Record{Kind: ledger.Delivered, Claim: r.entry.Claim, Job: r.index, At: ledger.At(time.Now())}
		switch {
		case err == nil:
			r.record(r.entry.Slot, r.entry.Expires, done)
			r.metrics.callbacks.Inc()
			return
		case errors.Is(err, webhook.ErrGone):
			done.Status = http.StatusGone
			r.record(r.entry.Slot, r.entry.Expires, done)
			return
		}
		if errors.Is(err, webhook.ErrNotAllowed) || errors.Is(err, seal.ErrNoKey) {
			r.warn("a callback waits for a config that can deliver it", "error", err)
		}
		if !pause.For(r.held, 2*retryPause) {
			return
		}
	}
}

func (r *runner) deliver() error {
	u := r.current.Load()
	job, err := u.view(r.entry, r.head, r.index)
	if err != nil {
		return err
	}
	job.Callback = ""
	body := jsonResponse(0, Callback{Type: "job." + job.State, Timestamp: job.FinishedAt, Data: job}).Body
	ctx, cancel := context.WithTimeout(r.held, deliveryRound)
	defer cancel()
	return u.callbacks.Deliver(ctx, webhook.Message{URL: r.head.Callback, Body: body, Header: func() http.Header {
		return sign(r.current.Load().signingKeys, job.ID, time.Now(), body)
	}})
}
