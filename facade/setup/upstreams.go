// Package setup turns a checked config into the options that the running parts
// take, so that the config needs to import none of them.
package setup

import (
	"net/http"

	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/mapping"
	"github.com/portico-bff/portico/upstreams"
)

// Upstreams returns the options of each upstream, in the config's order.
func Upstreams(c *config.Config) []upstreams.Options {
	all := make([]upstreams.Options, len(c.Upstreams))
	for i := range c.Upstreams {
		all[i] = upstream(c.Upstreams[i].Name, &c.Upstreams[i].Value)
	}
	return all
}

func upstream(name string, u *config.Upstream) upstreams.Options {
	o := upstreams.Options{
		Name: name, URL: u.URL.URL, Fingerprint: u.Fingerprint(),
		Notified: u.Notified, MaxAge: u.MaxAge.Duration, Settle: u.Settle.Duration,
		DefaultTTL: u.DefaultTTL.Duration, FailIf: conditionOnJSON(u.Failed),
		Refresh: u.Refresh || u.Preload, Preload: u.Preload, Audit: u.Audit.Duration, StaleIfError: u.StaleIfError.Duration,
		Forward: config.Strings(u.Forward), Credentials: u.CallerCredentials, Shared: u.Shared, Headers: map[string]string{},
		CallOptions: calls(u),
	}
	for _, alias := range u.Aliases {
		o.Aliases = append(o.Aliases, alias.URL)
	}
	for _, header := range u.Headers {
		o.Headers[http.CanonicalHeaderKey(header.Name)] = header.Value
	}
	for _, rule := range u.Rules {
		evicts := upstreams.Rule{When: rule.When}
		for _, place := range rule.Then {
			evicts.Then = append(evicts.Then, upstreams.Place(place))
		}
		o.Evicts = append(o.Evicts, evicts)
	}
	return o
}

// conditionOnJSON returns nil for no condition. this and root are both the whole document.
func conditionOnJSON(condition *expr.Program) func(string) (bool, error) {
	if condition == nil {
		return nil
	}
	return func(document string) (bool, error) { return mapping.Holds(condition, expr.JSON(document)) }
}
