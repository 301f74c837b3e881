package config

import (
	"net/url"
	"strings"
)

// checker finds what is wrong across keys, and completes what follows from them.
type checker struct {
	*problems
	config *Config
}

// positive refuses a zero for each of the keys, given with its value.
func (k *checker) positive(section written, values map[string]int64) {
	for key, value := range values {
		if value <= 0 && section.has(key) {
			k.add(section.line(key), "%s must be more than 0", key)
		}
	}
}

func (c *Config) check(k *checker) {
	if c.Bus == nil && (len(c.Upstreams) == 0 || len(c.Endpoints) == 0) {
		k.add(1, "a façade needs upstreams and endpoints, with at least one of each")
	}
	if c.Admin.Token == "" && !c.Admin.Listen.Loopback() {
		k.add(c.Admin.line("listen"), "admin listens beyond loopback, so it needs a token; add token: ${ADMIN_TOKEN}")
	}
	if c.Cache.Size != 0 && c.Cache.Size < 64<<10 {
		k.add(c.Cache.line("size"), "a size of %d bytes holds nothing; write a unit, as in 256MiB, or 0 for no cache", c.Cache.Size)
	}
	l := c.Limits
	k.positive(l.written, map[string]int64{
		"timeout": int64(l.Timeout.Duration), "fetches": int64(l.Fetches), "body": int64(l.Body), "page": int64(l.Page),
		"sending": int64(l.Sending), "pages": int64(l.Pages), "streams": int64(l.Streams), "read": int64(l.Read.Duration), "idle": int64(l.Idle.Duration),
	})
	if l.InFlight <= l.Body {
		k.add(max(l.line("in_flight"), l.line("body")), "in_flight must be larger than body; raise in_flight")
	}
	if c.RateLimit != nil {
		if c.RateLimit.Rate == 0 {
			k.add(c.RateLimit.line("rate"), "rate must be more than 0; leave rate_limit out for no limit")
		}
		if c.RateLimit.Burst == 0 {
			c.RateLimit.Burst = max(int(2*c.RateLimit.Rate), 1)
		}
	}
	if c.Tracing != nil && c.Tracing.Sample > 1 {
		k.add(c.Tracing.line("sample"), "sample is a share, from 0 to 1")
	}
	c.TLS.load(k)
	c.Auth.check(k)
	c.CORS.check(k)
	c.Notifications.check(k)
	c.Bus.check(k)
	c.checkUpstreams(k)
	c.checkEndpoints(k)
	c.Jobs.check(k)
	if body := c.jobSettings(k).Body; l.has("uploads") && l.Uploads < body {
		k.add(l.line("uploads"), "uploads must hold at least one body of jobs.body; raise uploads")
	}
}

func (c *CORS) check(k *checker) {
	if c == nil {
		return
	}
	for i, origin := range c.Origins {
		c.Origins[i] = strings.ToLower(strings.TrimSuffix(origin, "/"))
		u, err := url.Parse(c.Origins[i])
		switch {
		case origin == "*" && c.Credentials:
			k.add(c.line("origins"), "with credentials, * would let any site read a user's pages; list the origins")
		case origin != "*" && (err != nil || u.Host == "" || u.Path != "" || strings.Contains(origin, "*")):
			k.add(c.line("origins"), "%q must be an origin such as https://app.example.com, or * alone", origin)
		}
	}
}
