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
	"github.com/portico-bff/portico/bus/webhook"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/facade/writes/seal"
	"github.com/portico-bff/portico/upstreams"
)

const (
	// kafkaPatience is how long a request waits for Kafka before it gets 503.
	kafkaPatience = 3 * time.Second
	// recordGrace is how long a sender has, after its deadline, to record what
	// happened. It also covers the difference between replicas' clocks.
	recordGrace = 2 * time.Second
	// drainLimit is how long shutdown waits for steps and notifications in flight.
	drainLimit = 10 * time.Second
	retryPause = 500 * time.Millisecond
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
	complain rate.Sometimes
	metrics  *meters
	outbox   *outbox
	current  atomic.Pointer[Setup]
	// durable is set if the ledger is in Kafka. If not, ownSecret seals it.
	durable   bool
	ownSecret string

	ledger *ledger.Ledger
	// The ledger starts when it is first needed, so that a façade that never sees
	// a key makes no topic. Workers start once there can be jobs.
	ledgerWanted, workWanted *latch
	// sending holds the By of each attempt that this process has begun and not ended.
	sending sync.Map

	// life ends when shutdown has waited long enough.
	life context.Context
	end  context.CancelFunc
	// tasks are what shutdown waits for. mu guards closed, after which none starts.
	tasks  sync.WaitGroup
	mu     sync.Mutex
	closed bool
}

// Setup is all that follows from one config. A request keeps the one it started with.
type Setup struct {
	service  *Service
	config   *config.Config
	set      *upstreams.Set
	composer *compose.Composer
	plans    map[*config.Endpoint]plan.Plan
	// ring is empty if there is Kafka but no secret.
	ring        seal.Ring
	signingKeys [][]byte
	callbacks   *webhook.Sender
	// lanes bound the steps in flight to each upstream, leaving room for reads.
	lanes map[string]chan struct{}
}

// New returns a Service that needs a call to Configure, and then to Run.
func New(c *config.Config, o Options) *Service {
	s := &Service{
		logger: cmp.Or(o.Logger, slog.Default()), complain: rate.Sometimes{First: 3, Interval: 10 * time.Second},
		durable: c.Notifications.Kafka != nil, ownSecret: rand.Text(), ledgerWanted: newLatch(), workWanted: newLatch(),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.outbox = newOutbox(o.Publisher, s.logger)
	options := ledger.Options{
		Topic: c.Jobs.Topic, Keep: c.Jobs.Keep.Duration, MaxWork: int(c.Jobs.Body), Memory: int64(c.Jobs.Memory), Logger: s.logger,
		// Whoever learns here that a write is done must also find its effect here.
		Evict: func(change ledger.Change) {
			s.current.Load().set.Evict(upstreams.Change{URL: change.URL, Deleted: change.Type == string(bus.Delete), Groups: change.Groups})
		},
	}
	if s.durable {
		options.Cluster = new(c.Notifications.Kafka.Cluster())
	}
	s.ledger = ledger.New(options)
	s.metrics = newMeters(o.Registry, s)
	return s
}

// Configure switches to a config, and returns what serves its requests. Jobs
// go on as they were accepted. The ledger's settings stay those given to New.
func (s *Service) Configure(c *config.Config, set *upstreams.Set, composer *compose.Composer) *Setup {
	u := &Setup{
		service: s, config: c, set: set, composer: composer, plans: map[*config.Endpoint]plan.Plan{}, lanes: map[string]chan struct{}{},
		ring: seal.NewRing(c.Jobs.Secret), signingKeys: signingKeys(c.Jobs),
		callbacks: webhook.NewSender(webhook.Options{Allow: c.Jobs.Allowed, TLS: c.Jobs.CallbackTLS.Config(), Logger: s.logger}),
	}
	if !s.durable {
		u.ring = seal.NewRing([]string{s.ownSecret})
	}
	for i := range c.Endpoints {
		if e := &c.Endpoints[i].Value; len(e.Sequence) > 0 {
			u.plans[e] = plan.Compile(c, e)
		}
	}
	previous := cmp.Or(s.current.Load(), &Setup{})
	for _, upstream := range set.All() {
		width := max(upstream.Concurrency/2, 1)
		if u.lanes[upstream.Name] = previous.lanes[upstream.Name]; cap(u.lanes[upstream.Name]) != width {
			u.lanes[upstream.Name] = make(chan struct{}, width)
		}
	}
	s.current.Store(u)
	if previous.callbacks != nil {
		previous.callbacks.Close()
	}
	if len(u.ring) > 0 && len(u.plans) > 0 {
		s.expectJobs()
	}
	return u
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
	working := s.life
	if s.durable {
		working = ctx
	}
	helpers.Go(func() {
		if s.workWanted.wait(working) {
			workErr = s.ledger.Work(working, s.take)
		}
	})

	<-ctx.Done()
	defer time.AfterFunc(drainLimit, s.end).Stop()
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
		if !sleep(ctx, retryPause) {
			return false
		}
	}
}

func (s *Service) warn(message string, args ...any) {
	s.complain.Do(func() { s.logger.Warn(message, args...) })
}

// sleep reports whether the pause ended before ctx did.
func sleep(ctx context.Context, pause time.Duration) bool {
	return await(ctx, nil, pause)
}

// await waits for a signal, at most for limit. It reports whether ctx is still live.
func await(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	select {
	case <-signal:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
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
