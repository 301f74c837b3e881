package writes

import (
	"cmp"

	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/internal/seal"
	"github.com/portico-bff/portico/internal/webhook"
	"github.com/portico-bff/portico/upstreams"
)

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
	// stepSlots bound the steps in flight to each upstream, leaving room for reads.
	stepSlots map[string]chan struct{}
}

// Configure switches to a config, and returns what serves its requests. Jobs
// go on as they were accepted. The ledger's settings stay those given to New.
func (s *Service) Configure(c *config.Config, set *upstreams.Set, composer *compose.Composer) *Setup {
	u := &Setup{
		service: s, config: c, set: set, composer: composer, plans: map[*config.Endpoint]plan.Plan{}, stepSlots: map[string]chan struct{}{},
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
		limit := max(upstream.Concurrency/2, 1)
		if u.stepSlots[upstream.Name] = previous.stepSlots[upstream.Name]; cap(u.stepSlots[upstream.Name]) != limit {
			u.stepSlots[upstream.Name] = make(chan struct{}, limit)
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
