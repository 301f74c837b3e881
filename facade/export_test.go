package facade

import "github.com/valyala/fasthttp"

// Handler is the public port without its socket, for benchmarks.
func (f *Facade) Handler() fasthttp.RequestHandler { return f.public.Handler() }

// StreamsWaiting returns how many streams are waiting for a rebuild.
func (f *Facade) StreamsWaiting() int64 { return f.hub.Waiting() }
