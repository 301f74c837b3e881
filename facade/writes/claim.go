package writes

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/internal/seal"
)

// head is the sealed part of a claim that is kept for as long as the claim is.
type head struct {
	Endpoint string `json:"endpoint"`
	Owner    owner  `json:"owner,omitzero"`
	// Fingerprint tells a repeat from another request with the same key.
	Fingerprint []byte `json:"fingerprint,omitempty"`
	// Conditions does so too. Keys that earlier releases stored lack it.
	Conditions []byte `json:"conditions,omitempty"`
	// Ticket is the secret part of a job's id. The claim's name is its digest.
	Ticket string `json:"ticket"`

	// These are for jobs. Steps holds the steps' names.
	Steps    []string `json:"steps,omitempty"`
	Bulk     bool     `json:"bulk,omitempty"`
	Callback string   `json:"callback,omitempty"`
}

// draft is a claim that has not been written yet.
type draft struct {
	slot   string
	head   head
	record ledger.Record
}

func short(digest seal.Key) string { return hex.EncodeToString(digest[:16]) }

func claimName(ticket string) string { return short(seal.Digest("claim", ticket)) }

// A sealed value opens only at its own place, so none can be moved to another claim.
func headPlace(slot, claim string) string { return slot + "/" + claim + "/head" }
func workPlace(slot, claim string) string { return slot + "/" + claim + "/work" }
func answerPlace(e *ledger.Entry, job int) string {
	return e.Slot + "/" + e.Claim + "/answer/" + strconv.Itoa(job)
}

// Without a secret, a record is sealed under a key made from the request. A
// repeat brings that key with it; a reader of the topic would have to guess it.
func (w *write) headRing() seal.Ring { return w.ring.With(w.keyDigest("head")) }
func (w *write) answerRing() seal.Ring {
	key := w.keyDigest("answer")
	return w.ring.With(seal.Digest(string(key[:]), string(w.requestDigest[:])))
}

func (w *write) fingerprint() []byte {
	digest := seal.Digest("fingerprint", string(w.requestDigest[:]))
	return digest[:16]
}

// draftClaim returns a claim that is kept for jobs.keep, and at least for atLeast.
func (w *write) draftClaim(atLeast time.Duration) draft {
	d := draft{slot: short(seal.Digest(rand.Text())), head: head{Endpoint: w.Endpoint.Name(), Owner: w.owner, Ticket: rand.Text()}}
	if w.key != "" {
		d.slot, d.head.Fingerprint = short(w.keyDigest("slot")), w.fingerprint()
		d.head.Conditions = w.conditionsDigest[:8]
	}
	now := time.Now()
	d.record = ledger.Record{
		Claim: claimName(d.head.Ticket), At: ledger.At(now), Share: w.owner.share(),
		Expires: ledger.At(now.Add(max(w.config.Jobs.Keep.Duration, atLeast))),
	}
	return d
}

// claim writes a new claim and returns the entry that holds its slot: its own or an earlier one.
func (w *write) claim(ctx context.Context, d draft) (*ledger.Entry, error) {
	s := w.service
	s.ledgerWanted.open()
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	// An open claim may have been answered or released a moment ago.
	if e := s.ledger.Get(d.slot); e != nil && e.Jobs == 0 && e.Answer() == nil {
		if err := s.ledger.Sync(ctx); err != nil {
			return nil, errors.Join(ledger.ErrBehind, err)
		}
	}
	if e := s.ledger.Get(d.slot); e != nil {
		return e, nil
	}
	d.record.Head = pack(w.headRing(), headPlace(d.slot, d.record.Claim), d.head, nil)
	e, err := s.ledger.Claim(ctx, d.slot, d.record)
	if e == nil && err == nil {
		return nil, errRaced
	}
	return e, err
}

// earlierClaim returns the entry that holds the write's key, or nil, and claims nothing.
func (w *write) earlierClaim(ctx context.Context) (*ledger.Entry, error) {
	s := w.service
	s.ledgerWanted.open()
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	if err := s.ledger.Sync(ctx); err != nil {
		return nil, errors.Join(ledger.ErrBehind, err)
	}
	return s.ledger.Get(short(w.keyDigest("slot"))), nil
}

var errRaced = errors.New("a rival claim came and went")

// claimFailed answers a write whose claim failed. certain is false if the claim may yet appear.
func (w *write) claimFailed(err error) (r Response, certain bool) {
	switch {
	case errors.Is(err, errRaced):
		return stillRunning(), true
	case errors.Is(err, ledger.ErrShareFull):
		return problem(http.StatusTooManyRequests, "You have too many keys and jobs stored.").with("Retry-After", "60"), true
	case errors.Is(err, ledger.ErrFull):
		w.service.warn("no room for more keys and jobs; raise jobs.memory or lower jobs.keep")
		return unavailable("There is no room for more keys and jobs, so this write was not sent.").with("Retry-After", "60"), true
	case errors.Is(err, ledger.ErrTooLarge):
		w.service.warn("a job is larger than its topic takes; raise the topic's max.message.bytes or lower jobs.body", "error", err)
		return problem(http.StatusRequestEntityTooLarge, "The body is too large to be stored."), true
	}
	w.service.warn("keys and jobs cannot be stored", "error", err)
	return unavailable("Keys and jobs cannot be stored just now, so this write was not sent."), errors.Is(err, ledger.ErrBehind)
}

func stillRunning() Response {
	return problem(http.StatusConflict, "The first request with this Idempotency-Key is still running.").with("Retry-After", "1")
}

func storedByLaterRelease() Response {
	return unavailable("A later version of Portico stored this write; ask again.")
}

func (s *Service) unreadable(err error) Response {
	s.warn("a stored key or job cannot be read; list every secret still in use in jobs.secret", "error", err)
	return unavailable("What is stored about this write cannot be read by this replica.")
}

// sendOnce sends a keyed write, unless its key has been claimed before.
func (w *write) sendOnce(ctx context.Context) Response {
	s := w.service
	// Each part of the way has its own limit: Kafka, the upstream's queue, the call.
	longest := kafkaPatience + w.target.Upstream.Timeout + w.Endpoint.SendTimeout
	d := w.draftClaim(longest + recordGrace)
	d.record.Until = ledger.At(d.record.At.Time().Add(longest))
	closing := ledger.Record{Kind: ledger.Release, Claim: d.record.Claim, At: d.record.At}

	e, err := w.claim(ctx, d)
	if err != nil {
		response, certain := w.claimFailed(err)
		if !certain {
			s.start(func() { s.record(d.slot, d.record.Expires, closing) })
		}
		return response
	}
	if e.Claim != d.record.Claim {
		return w.repeat(ctx, e)
	}

	sending, cancel := context.WithDeadline(ctx, e.Until.Time())
	defer cancel()
	result := w.send(sending)
	published := s.outbox.add(result.changes)
	if !result.invitesRetry() {
		closing.Kind, closing.At, closing.Changes = ledger.Answer, ledger.At(time.Now()), result.changes
		stored := w.forRepeats(result.Response)
		if stored.Status >= 500 {
			stored = stored.without("Retry-After") // no later repeat gets anything else
		}
		closing.Sealed = packResponse(w.answerRing(), answerPlace(e, 0), stored)
	}
	recorded := make(chan struct{})
	s.start(func() {
		defer close(recorded)
		s.record(e.Slot, e.Expires, closing)
	})
	pause.Until(ctx, recorded, recordGrace)
	return result.announced(published())
}

// repeat answers a request whose key belongs to an earlier one.
func (w *write) repeat(ctx context.Context, e *ledger.Entry) Response {
	first, _, err := unpack[head](w.headRing(), headPlace(e.Slot, e.Claim), e.Head)
	switch {
	case e.Newer:
		return storedByLaterRelease()
	case err != nil:
		return w.service.unreadable(err)
	case !bytes.Equal(first.Fingerprint, w.fingerprint()) || first.Conditions != nil && !bytes.Equal(first.Conditions, w.conditionsDigest[:8]):
		return problem(http.StatusUnprocessableEntity, "This Idempotency-Key was used for another request. Send each new write with a new key.")
	case e.Jobs > 0:
		return w.forRepeats(w.report(ctx, e, first)).with(replayedHeader, "true")
	}
	// A client whose connection was cut repeats its request at once.
	stillHeld := func() bool { return w.service.ledger.Get(e.Slot) == e }
	if changed := e.Changed(0); e.Answer() == nil && stillHeld() {
		pause.Until(ctx, changed, min(repeatPatience, w.Endpoint.Timeout.Duration, time.Until(e.Until.Time())+recordGrace))
	}
	if sealed := e.Answer(); sealed != nil {
		response, err := unpackResponse(w.answerRing(), answerPlace(e, 0), sealed)
		if err != nil {
			return w.service.unreadable(err)
		}
		return response.with(replayedHeader, "true")
	}
	if running := stillRunning(); !stillHeld() || time.Since(e.Until.Time()) < recordGrace {
		running.keyFreed = !stillHeld()
		return running
	}
	return problem(http.StatusBadGateway, "The first request with this Idempotency-Key was cut off, and is not sent again.").inDoubt().with(replayedHeader, "true")
}
