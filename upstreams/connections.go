package upstreams

// Locking: connections.mu guards pools.

import (
	"crypto/tls"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	longestIdle = 90 * time.Second
	// writeIdle is under the one second after which the hastiest servers close an idle
	// connection unannounced. A write that crosses that close cannot be told from one
	// that arrived, so it cannot be sent again.
	writeIdle = 500 * time.Millisecond
)

// connections are the pools of one upstream. A Transport's idle limit is fixed,
// so there is one for each limit in use.
type connections struct {
	template *http.Transport
	// idleLimit follows the server's Keep-Alive header.
	idleLimit atomic.Int64
	// http2 is set if the server speaks it, and so says which requests a close has cut off.
	http2 atomic.Bool

	mu    sync.Mutex
	pools map[time.Duration]*http.Transport
}

func newConnections(o CallOptions) *connections {
	pingAfter := max(2*o.Timeout, time.Second)
	security := &tls.Config{}
	if o.TLS != nil {
		security = o.TLS.Clone()
	}
	security.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	c := &connections{pools: map[time.Duration]*http.Transport{}, template: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:        security,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    2 * o.Concurrency,
		MaxResponseHeaderBytes: 256 << 10,
		// A timeout closes an HTTP/1 connection, but a dead HTTP/2 one would go on taking calls.
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
	}}
	c.idleLimit.Store(int64(longestIdle))
	return c
}

// roundTrip sends a request. write says that it changes something.
func (c *connections) roundTrip(request *http.Request, write bool) (*http.Response, error) {
	idle := time.Duration(c.idleLimit.Load())
	if write && !c.http2.Load() {
		idle = writeIdle
	}
	response, err := c.pool(idle).RoundTrip(request)
	if err == nil {
		c.learn(response)
	}
	return response, err
}

func (c *connections) pool(idle time.Duration) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[idle] == nil {
		c.pools[idle] = c.template.Clone()
		c.pools[idle].IdleConnTimeout = idle
	}
	return c.pools[idle]
}

var keepAliveTimeout = regexp.MustCompile(`(?i)\btimeout\s*=\s*"?(\d{1,9})`)

// learn keeps the idle limit a second under the server's.
func (c *connections) learn(response *http.Response) {
	c.http2.Store(response.ProtoMajor == 2)
	if match := keepAliveTimeout.FindStringSubmatch(response.Header.Get("Keep-Alive")); match != nil {
		seconds, _ := strconv.Atoi(match[1]) // the pattern admits only a small number
		c.idleLimit.Store(int64(min(max(time.Duration(seconds-1)*time.Second, writeIdle), longestIdle)))
	}
}

// close drops the idle connections of every pool.
func (c *connections) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pool := range c.pools {
		pool.CloseIdleConnections()
	}
}
