// Package throttle limits how often each caller may ask.
package throttle

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/portico-bff/portico/facade/config"
)

// maxCallers bounds the memory. A caller who is forgotten starts with a full bucket.
const maxCallers = 100_000

// Caller is a signed-in user, or else a network.
type Caller struct {
	Issuer, Subject string
	Address         netip.Addr
}

// Limiter holds a token bucket for each caller.
type Limiter struct {
	rate    rate.Limit
	burst   int
	buckets *lru.Cache[Caller, *rate.Limiter]
}

// New returns a Limiter that has seen nobody.
func New(c *config.RateLimit) *Limiter {
	buckets, _ := lru.New[Caller, *rate.Limiter](maxCallers) // fails only for a size below one
	return &Limiter{rate: rate.Limit(c.Rate), burst: c.Burst, buckets: buckets}
}

// Take counts a request. It returns zero, or how long the caller must wait.
func (l *Limiter) Take(caller Caller) time.Duration {
	bucket, ok := l.buckets.Get(caller)
	if !ok {
		bucket = rate.NewLimiter(l.rate, l.burst)
		if first, raced, _ := l.buckets.PeekOrAdd(caller, bucket); raced {
			bucket = first
		}
	}
	if bucket.Allow() {
		return 0
	}
	return max(time.Duration((1-bucket.Tokens())/float64(l.rate)*float64(time.Second)), 1)
}

// Client returns the network that a request came from. Each trusted proxy
// vouches for the X-Forwarded-For entry to its left, and a client can write
// whatever comes before that. An IPv6 client holds a whole /64.
func Client(peer netip.Addr, forwardedFor string, trusted []config.Network) netip.Addr {
	client := peer.Unmap()
	for forwardedFor != "" && slices.ContainsFunc(trusted, func(n config.Network) bool { return n.Contains(client) }) {
		comma := strings.LastIndexByte(forwardedFor, ',')
		entry := strings.TrimSpace(forwardedFor[comma+1:])
		forwardedFor = forwardedFor[:max(comma, 0)]
		if withPort, err := netip.ParseAddrPort(entry); err == nil {
			client = withPort.Addr().Unmap()
		} else if alone, err := netip.ParseAddr(entry); err == nil {
			client = alone.Unmap()
		} else {
			break
		}
	}
	if client.Is6() {
		return netip.PrefixFrom(client, 64).Masked().Addr()
	}
	return client
}
