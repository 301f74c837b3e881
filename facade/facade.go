// Package facade is what clients and operators see: it joins the config, the
// cache, the upstreams and the subscriber, and serves them with Fiber.
package facade

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade/admin"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/live"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/facade/outflow"
	"github.com/portico-bff/portico/facade/writes"
	"github.com/portico-bff/portico/internal/pause"
	"github.com/portico-bff/portico/subscriber"
	"github.com/portico-bff/portico/upstreams"
)

// Options are what a façade needs besides its config.
type Options struct {
	// Logger is nil for slog.Default.
	Logger  *slog.Logger
	Version string
}

// Facade is one replica. What a reload can change lives in its generation.
type Facade struct {
	options Options
	logger  *slog.Logger
	started time.Time

	current atomic.Pointer[generation]
	// reloading serialises reloads and guards reloadProblem.
	reloading     sync.Mutex
	reloadProblem string

	cache      *cache.Cache
	metrics    *metrics.Metrics
	tracing    *tracing
	events     eventLog
	subscriber *subscriber.Subscriber
	// publisher is nil if there is no topic to publish to.
	publisher *bus.Publisher
	writes    *writes.Service

	hub     *live.Hub
	streams streams

	uploads *uploads
	outflow *outflow.Budget

	public, admin                 *fiber.App
	publicListener, adminListener net.Listener
	// withdrawn is set once the replica is unready, and draining ends when it stops serving.
	withdrawn atomic.Bool
	draining  context.Context
	drain     context.CancelFunc
	complain  rate.Sometimes
}

// New returns a façade that can Explain. To serve, call Listen and then Serve.
func New(c *config.Config, options Options) (*Facade, error) {
	if len(c.Endpoints) == 0 {
		return nil, errors.New("the config has no endpoints to serve; a file with only bus is for `portico bus`")
	}
	kafka := c.Notifications.Kafka
	f := &Facade{
		options: options, logger: cmp.Or(options.Logger, slog.Default()), started: time.Now(),
		cache:    cache.New(cache.Options{Size: int64(c.Cache.Size), MaxLag: c.Notifications.MaxLag.Duration, Local: kafka == nil}),
		hub:      live.NewHub(c.Notifications.MaxLag.Duration),
		uploads:  newUploads(int(c.Jobs.Body), int(c.Limits.Uploads), c.Limits.Read.Duration),
		outflow:  outflow.NewBudget(int64(c.Limits.Sending)),
		complain: rate.Sometimes{First: 10, Interval: time.Second},
	}
	f.draining, f.drain = context.WithCancel(context.Background())
	f.metrics = metrics.New(f.Status)
	f.measureBounds()
	if err := f.subscribe(c); err != nil {
		return nil, err
	}
	f.writes = writes.New(c, writes.Options{Publisher: f.publisher, Registry: f.metrics.Registry, Logger: f.logger})
	first, err := f.newGeneration(c, nil)
	if err != nil {
		return nil, err
	}
	f.current.Store(first)
	adminBodies := newUploads(maxAdminBody, adminUploads, c.Limits.Read.Duration)
	f.public, f.admin = f.newPublicApp(c), newApp(c, adminBodies, fiber.Config{Immutable: true, CaseSensitive: true, StrictRouting: true})
	admin.Mount(f.admin, f, f.metrics.Registry, func() string { return f.current.Load().config.Admin.Token }, adminBodies.preload)
	return f, nil
}

// Listen opens both ports.
func (f *Facade) Listen() (err error) {
	c := f.current.Load().config
	if f.publicListener, err = net.Listen("tcp", string(c.Listen)); err != nil {
		return fmt.Errorf("%w; set listen to a free address", err)
	}
	if f.adminListener, err = net.Listen("tcp", string(c.Admin.Listen)); err != nil {
		return errors.Join(fmt.Errorf("%w; set admin.listen to a free address", err), f.publicListener.Close())
	}
	if c.TLS != nil {
		f.publicListener = tls.NewListener(f.publicListener, &tls.Config{
			// A reload brings in a renewed certificate.
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return f.current.Load().config.TLS.Config(), nil },
		})
	}
	return nil
}

// Addr returns where clients connect, after Listen.
func (f *Facade) Addr() string { return f.publicListener.Addr().String() }

// AdminAddr returns the admin port's address, after Listen.
func (f *Facade) AdminAddr() string { return f.adminListener.Addr().String() }

// Readiness stays true without a lease: answers are still right, and an outage
// of Kafka must not take every replica out of its load balancer.
func (f *Facade) Readiness() admin.Readiness {
	state := admin.Readiness{Ready: !f.withdrawn.Load(), Lease: f.current.Load().set.LeasesHeld()}
	if !state.Ready {
		state.Problem = "shutting down"
	} else if f.subscriber != nil {
		state.Problem = f.subscriber.Status().Problem
	}
	return state
}

// Purge drops everything that is cached.
func (f *Facade) Purge() {
	f.cache.Purge()
	f.logger.Info("purged")
}

// Withdraw turns unready, and returns when load balancers have had
// limits.drain_delay to notice. The replica serves until Serve's context ends.
func (f *Facade) Withdraw() {
	delay := f.current.Load().config.Limits.DrainDelay.Duration
	f.withdrawn.Store(true)
	f.logger.Info("draining", "delay", delay)
	pause.For(f.draining, delay)
}

// Serve runs until ctx ends, then finishes the requests in flight and returns.
func (f *Facade) Serve(ctx context.Context) error {
	var err error
	if f.tracing, err = newTracing(f.current.Load().config.Tracing, f.options.Version); err != nil {
		return errors.Join(err, f.publicListener.Close(), f.adminListener.Close())
	}
	// Evictions must go on for as long as any request is being answered.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBackground()
	var workers sync.WaitGroup
	workers.Go(func() { f.hub.Run(background) })
	workers.Go(func() { upstreams.Maintain(background, func() *upstreams.Set { return f.current.Load().set }) })

	servers, ctx := errgroup.WithContext(ctx)
	if f.subscriber != nil {
		servers.Go(func() error { return f.subscriber.Run(background) })
	}
	servers.Go(func() error { return f.writes.Run(background) })
	servers.Go(func() error { return f.serveOn(f.public, f.publicListener) })
	servers.Go(func() error { return f.serveOn(f.admin, f.adminListener) })
	f.logger.Info("listening", "addr", f.Addr(), "admin", f.AdminAddr(), "version", f.options.Version)

	<-ctx.Done()
	if !f.withdrawn.Swap(true) {
		f.logger.Info("draining")
	}
	f.drain()
	err = shutDown(f.public, f.publicListener, f.current.Load().longestTimeout()+2*time.Second)
	f.streams.wait()
	err = errors.Join(err, shutDown(f.admin, f.adminListener, publishTimeout))
	stopBackground()
	workers.Wait()
	return errors.Join(servers.Wait(), err, f.Close())
}

func (f *Facade) serveOn(app *fiber.App, listener net.Listener) error {
	if err := app.Listener(listener); err != nil && f.draining.Err() == nil {
		return fmt.Errorf("serve %s: %w", listener.Addr(), err)
	}
	return nil
}

// shutDown waits for the requests in flight. A client that is only holding a
// connection open past the limit is no failure.
func shutDown(app *fiber.App, listener net.Listener, limit time.Duration) error {
	err := app.ShutdownWithTimeout(limit)
	_ = listener.Close() // only still open if the server had not yet started
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// Close frees a façade that never served. Serve calls it itself.
func (f *Facade) Close() (err error) {
	f.drain()
	f.current.Load().set.Close(nil)
	if f.publisher != nil {
		err = f.publisher.Close()
	}
	f.tracing.close(f.logger)
	return err
}
