package writes_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/portico-bff/portico/fixtures/scene"
)

// lateRelease gives a repeat time to arrive and wait. Should it come later still, it gets the same answer.
func lateRelease(release func()) { time.AfterFunc(300*time.Millisecond, release) }

func TestARepeatOfACutWriteWaitsForTheFirstAnswer(t *testing.T) {
	for name, sections := range stores {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			a := s.start(apiConfig(sections, "", order))
			b := a
			if sections != "" {
				b = s.start(apiConfig(sections, "", order))
			}
			b.post("/orders", "{}", "Idempotency-Key: warm-up").Is(201)
			release := s.api.hold("/orders")
			connected, cut := context.WithCancel(t.Context())
			first := make(chan scene.Answer)
			go func() { first <- a.Do(connected, "POST", "/orders", "{}", key) }()
			s.api.await("/orders", 2)
			cut()
			(<-first).Is(0)

			lateRelease(release)
			b.post("/orders", "{}", key).Is(201).Has("Idempotent-Replayed", "true").Says("held")
			s.api.expect("/orders", 2)
		})
	}
}

func TestAWaitingRepeatIsSentOnceTheFirstFreesTheKey(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka, "", order))
	released := make(chan struct{})
	s.api.script("/orders", func(w http.ResponseWriter, r *http.Request) {
		<-released
		reply(429, "")(w, r)
	})
	first := p.begin("/orders", "{}", key)
	s.api.await("/orders", 1)
	lateRelease(func() { close(released) })
	p.post("/orders", "{}", key).Is(201).Has("Idempotent-Replayed", "")
	first().Is(429)
}
