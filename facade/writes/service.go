// Package writes passes writes on to upstreams so that a client can safely send
// them again: with idempotency keys, and as jobs that any replica can finish.
// It knows no web framework.
package writes

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/internal/pause"
)

const (
	// kafkaPatience is how long a request waits for Kafka before it gets 503.
	kafkaPatience = 3 * time.Second
	// recordGrace is how long a sender has, after its deadline, to record what
	// happened. It also covers the difference between replicas' clocks.
	recordGrace = 2 * time.Second
	// drainLimit is how long shutdown waits for records and notifications. A step
	// that is being sent gets the rest of its own timeout.
	drainLimit = 10 * time.Second
	// repeatPatience is the longest that a repeat waits for the first answer. HTTP
	// clients give up on a silent server after ten seconds.
	repeatPatience = 5 * time.Second
	retryPause     = 500 * time.Millisecond
)

// Options are what a Service needs for its whole life.
type Options struct {
	// Publisher is nil if there is no Kafka.
	Publisher *bus.Publisher
	Registry  prometheus.Registerer
	// Logger is nil for slog.Default.
	Logger *slog.Logger
}

// Service is one replica's writes. It is safe for concurrent use.
type Service struct {
	logger   *slog.Logger
	logLimit rate.Sometimes
	metrics  *metrics
	outbox   *outbox
	current  atomic.Pointer[Setup]
	// durable is set if the ledger is in Kafka. If not, ownSecret seals it.
	durable   bool
	ownSecret string

	ledger *ledger.Ledger
	// The ledger starts when it is first needed, so that a façade that never sees
	// a key makes no topic. Workers start once there can be jobs.
	ledgerWanted, workWanted *latch
	// sending maps the By of each attempt that this process has begun and not ended to its Until.
	sending   sync.Map
	resources resourceLocks

	// life ends when shutdown has waited long enough.
	life context.Context
	end  context.CancelFunc
	// tasks are what shutdown waits for. mu guards closed, after which none starts.
	tasks  sync.WaitGroup
	mu     sync.Mutex
	closed bool
}

// New returns a Service that needs a call to Configure, and then to Run.
func New(c *config.Config, o Options) *Service {
	s := &Service{
		logger: cmp.Or(o.Logger, slog.Default()), logLimit: rate.Sometimes{First: 3, Interval: 10 * time.Second},
		durable: c.Notifications.Kafka != nil, ownSecret: rand.Text(), ledgerWanted: newLatch(), workWanted: newLatch(),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.outbox = newOutbox(o.Publisher, s.logger)
	options := ledger.Options{
		Topic: c.Jobs.Topic, Keep: c.Jobs.Keep.Duration, MaxWork: int(c.Jobs.Body), Memory: int64(c.Jobs.Memory), Logger: s.logger,
		// A client that learns from this replica that a write is done must also read its effect here.
		Evict: func(change ledger.Change) { s.current.Load().evict(change) },
	}
	if s.durable {
		options.Cluster = new(setup.Cluster(c.Notifications.Kafka))
	}
	s.ledger = ledger.New(options)
	s.metrics = newMetrics(o.Registry, s)
	return s
}

func (s *Service) expectJobs() {
	s.ledgerWanted.open()
	s.workWanted.open()
}

// Run keeps the ledger, works on jobs and publishes notifications until ctx ends.
// It then lets the steps in flight finish. Call it once.
func (s *Service) Run(ctx context.Context) error {
	if u := s.current.Load(); len(u.ring) == 0 && len(u.plans) > 0 {
		s.logger.Warn("jobs.secret is not set, so Prefer: respond-async is ignored, and a stored answer is only as secret as its Idempotency-Key; " +
			"set it to a value from openssl rand -base64 32")
	}
	var helpers sync.WaitGroup
	var ledgerErr, workErr error
	helpers.Go(func() { s.outbox.run(s.life) })
	helpers.Go(func() {
		if s.ledgerWanted.wait(s.life) {
			ledgerErr = s.ledger.Run(s.life)
		}
	})
	// Without Kafka nobody could take a job over, so work goes on through the drain.
	working, stopWork := context.WithCancel(s.life)
	defer stopWork()
	if s.durable {
		working = ctx
	}
	helpers.Go(func() {
		if s.workWanted.wait(working) {
			workErr = s.ledger.Work(working, s.startJobs)
		}
	})

	<-ctx.Done()
	helpers.Go(func() {
		pause.For(s.life, drainLimit)
		stopWork()
		pause.For(s.life, s.timeLeftForSteps())
		s.end()
	})
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.tasks.Wait()
	s.outbox.flush(s.life)
	s.end()
	helpers.Wait()
	s.current.Load().callbacks.Close()
	return cmp.Or(ledgerErr, workErr)
}

// timeLeftForSteps is how long the attempts in flight may take to end and be recorded.
func (s *Service) timeLeftForSteps() (left time.Duration) {
	for _, until := range s.sending.Range {
		left = max(left, time.Until(until.(time.Time))+recordGrace)
	}
	return left
}

// start runs a task that shutdown will wait for, unless shutdown has begun.
func (s *Service) start(task func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.tasks.Go(task)
	}
}

// record appends to the ledger through any outage. It gives up only when the
// claim expires or the service ends.
func (s *Service) record(slot string, expires ledger.Millis, r ledger.Record) (recorded bool) {
	ctx, cancel := context.WithDeadline(s.life, expires.Time())
	defer cancel()
	for {
		err := s.ledger.Append(ctx, slot, r)
		if err == nil {
			return true
		}
		s.warn("cannot record the progress of a write", "error", err)
		if !pause.For(ctx, retryPause) {
			return false
		}
	}
}

func (s *Service) warn(message string, args ...any) {
	s.logLimit.Do(func() { s.logger.Warn(message, args...) })
}

// latch opens once.
type latch struct {
	opened chan struct{}
	open   func()
}

func newLatch() *latch {
	opened := make(chan struct{})
	return &latch{opened, sync.OnceFunc(func() { close(opened) })}
}

func (l *latch) wait(ctx context.Context) bool {
	select {
	case <-l.opened:
		return true
	case <-ctx.Done():
		return false
	}
}
