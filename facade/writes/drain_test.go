package writes

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/upstreams"
)

func TestADrainWaitsForAStepUntilItsOwnTimeout(t *testing.T) {
	c, err := config.Parse("test.yaml", []byte("upstreams: {api: {url: 'http://127.0.0.1:1'}}\nendpoints: {POST /w: {steps: ['POST api:/w']}}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct{ timeout, takes, drain time.Duration }{
		{30 * time.Second, 15 * time.Second, 15 * time.Second},
		{30 * time.Second, time.Hour, 30*time.Second + recordGrace},
		{time.Second, time.Hour, drainLimit},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := New(c, Options{Logger: slog.New(slog.DiscardHandler)})
			s.Configure(c, &upstreams.Set{}, nil)
			began := time.Now()
			s.sending.Store("me", began.Add(step.timeout))
			s.start(func() { pause.For(s.life, step.takes) })
			stopped, stop := context.WithCancel(t.Context())
			stop()
			if err := s.Run(stopped); err != nil || time.Since(began) != step.drain {
				t.Errorf("%v: the drain took %s, with error %v", step, time.Since(began), err)
			}
		})
	}
}
