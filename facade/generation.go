package facade

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/portico-bff/portico/facade/auth"
	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/facade/throttle"
	"github.com/portico-bff/portico/facade/writes"
	"github.com/portico-bff/portico/upstreams"
)

// generation is all that follows from one config. A request keeps the one that
// it started with, so a reload disturbs none.
type generation struct {
	config   *config.Config
	set      *upstreams.Set
	composer *compose.Composer
	writer   *writes.Setup
	routes   routes
	// verifier and limiter are nil unless configured.
	verifier *auth.Verifier
	limiter  *throttle.Limiter
	cors     fiber.Handler
	// unrouted counts the requests that reached no endpoint.
	unrouted *metrics.Endpoint
	// description answers GET /, /openapi.json and OPTIONS.
	description description
	// replaced closes when a later generation takes over.
	replaced chan struct{}
}

// newGeneration takes from previous, which may be nil, what c leaves unchanged.
func (f *Facade) newGeneration(c *config.Config, previous *generation) (*generation, error) {
	if previous == nil {
		previous = &generation{config: &config.Config{}}
	}
	set, err := upstreams.NewSet(upstreams.SetOptions{
		Upstreams: setup.Upstreams(c), Cache: f.cache, MaxBody: int64(c.Limits.Body), MaxInFlight: int64(c.Limits.InFlight),
		Logger: f.logger, Observe: f.metrics.Called,
	}, previous.set)
	if err != nil {
		return nil, err
	}
	g := &generation{
		config: c, set: set, composer: compose.New(c, set, f.cache), routes: routes{},
		unrouted: f.metrics.Endpoint("other"), description: newDescription(c), replaced: make(chan struct{}),
	}

	g.composer.Logger = f.logger

	var claims []string
	plans := g.composer.Plans()
	for i := range c.Endpoints {
		e := &c.Endpoints[i].Value
		r := &route{endpoint: e, counters: f.metrics.Endpoint(e.Name())}
		if e.Method == http.MethodGet {
			r.plan, plans = plans[0], plans[1:]
		}
		g.routes.add(r)
		claims = append(claims, e.Claims...)
	}
	if c.Auth != nil {
		slices.Sort(claims)
		g.verifier = auth.New(c.Auth, slices.Compact(claims), f.cache, f.logger, previous.verifier)
	}
	if c.Says("rate_limit") == previous.config.Says("rate_limit") {
		g.limiter = previous.limiter
	} else if c.RateLimit != nil {
		g.limiter = throttle.New(c.RateLimit)
	}
	g.cors = newCORS(c.CORS, g.routes)
	f.addWrites(g)
	return g, nil
}

func (g *generation) longestTimeout() (longest time.Duration) {
	for i := range g.config.Endpoints {
		longest = max(longest, g.config.Endpoints[i].Value.Timeout.Duration)
	}
	return longest
}

// Reload switches to the config that load returns. Documents stay cached unless
// their upstream's settings changed. On an error the old config goes on.
func (f *Facade) Reload(load func() (*config.Config, error)) (err error) {
	f.reloading.Lock()
	defer f.reloading.Unlock()
	defer func() {
		if f.reloadProblem = ""; err != nil {
			f.reloadProblem = err.Error()
			f.logger.Error("reload refused; the old config goes on", "error", err)
		}
	}()

	c, err := load()
	if err != nil {
		return err
	}
	previous := f.current.Load()
	if keys := needRestart(previous.config, c); len(keys) > 0 {
		return fmt.Errorf("a change to %s needs a restart", strings.Join(keys, ", "))
	}
	next, err := f.newGeneration(c, previous)
	if err != nil {
		return err
	}
	f.current.Store(next)
	close(previous.replaced)
	previous.set.Close(next.set)
	f.logger.Info("reloaded", "endpoints", len(c.Endpoints), "upstreams", len(c.Upstreams))
	return nil
}

func needRestart(old, next *config.Config) (keys []string) {
	for key, changed := range map[string]bool{
		"listen":                           old.Listen != next.Listen,
		"admin.listen":                     old.Admin.Listen != next.Admin.Listen,
		"tls":                              (old.TLS == nil) != (next.TLS == nil),
		"cache.size":                       old.Cache.Size != next.Cache.Size,
		"limits.read":                      old.Limits.Read != next.Limits.Read,
		"limits.idle":                      old.Limits.Idle != next.Limits.Idle,
		"limits.uploads":                   old.Limits.Uploads != next.Limits.Uploads,
		"limits.sending":                   old.Limits.Sending != next.Limits.Sending,
		"notifications":                    old.Says("notifications") != next.Says("notifications"),
		"jobs.topic, keep, body or memory": storageChanged(old.Jobs, next.Jobs),
		"tracing":                          old.Says("tracing") != next.Says("tracing"),
	} {
		if changed {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
