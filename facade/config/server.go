package config

// Admin is the operator's port.
type Admin struct {
	written
	Listen Address `yaml:"listen" default:"127.0.0.1:8081" doc:"where it listens"`
	Token  string  `yaml:"token" doc:"a Bearer token or Basic user name; required unless it listens on loopback"`
}

// Cache bounds what is kept.
type Cache struct {
	written
	Size Size `yaml:"size" default:"256MiB" doc:"all that is kept, indexes included; 0 turns caching off"`
}

// Limits bound the work of requests.
type Limits struct {
	written
	Timeout  Duration `yaml:"timeout" default:"3s" doc:"the deadline of a page, unless its endpoint has one"`
	Fetches  int      `yaml:"fetches" default:"1000" doc:"the documents that one page may be built from"`
	Body     Size     `yaml:"body" default:"8MiB" doc:"one upstream body, decompressed"`
	Page     Size     `yaml:"page" default:"32MiB" doc:"one finished page"`
	InFlight Size     `yaml:"in_flight" default:"128MiB" doc:"all upstream bodies being read at one time"`
	Uploads  Size     `yaml:"uploads" default:"128MiB" doc:"all request bodies over 32 KiB at one time"`
	Sending  Size     `yaml:"sending" default:"256MiB" doc:"all answers over 32 KiB that clients are still reading; past it, the slowest are disconnected"`
	Pages    int      `yaml:"pages" default:"2048" doc:"the pages waiting on upstreams at one time"`
	Streams  int      `yaml:"streams" default:"20000" doc:"the listeners to live pages at one time"`
	Read     Duration `yaml:"read" default:"5s" doc:"the time a client has to send a request, and a second more for each 32 KiB of its body"`
	Idle     Duration `yaml:"idle" default:"620s" doc:"how long a connection stays open between requests; keep it above the load balancer's"`

	DrainDelay Duration `yaml:"drain_delay" default:"5s" doc:"how long a replica goes on serving after SIGTERM has made it unready"`
}

// CORS lets web pages call.
type CORS struct {
	written
	Origins     []string `yaml:"origins" required:"true" doc:"origins such as https://app.example.com, or *"`
	Credentials bool     `yaml:"credentials" doc:"let browsers send cookies"`
}

// RateLimit is a token bucket for each caller.
type RateLimit struct {
	written
	Rate  float64 `yaml:"rate" required:"true" doc:"requests a second for each signed-in user or client address"`
	Burst int     `yaml:"burst" doc:"requests allowed at once; twice the rate unless set"`
}

// Tracing exports spans.
type Tracing struct {
	written
	URL    BaseURL `yaml:"url" doc:"an OTLP/HTTP collector, such as http://127.0.0.1:4318; OTEL_EXPORTER_OTLP_ENDPOINT unless set"`
	Sample float64 `yaml:"sample" default:"0.01" doc:"the share of page builds traced when the client sent no traceparent"`
}

// DefaultSample is Sample's default, for tracing that the environment alone turns on.
const DefaultSample = 0.01

// SetsSample reports whether the file gives Sample.
func (t *Tracing) SetsSample() bool { return t.has("sample") }
