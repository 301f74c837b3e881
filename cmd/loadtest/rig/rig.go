// Package rig starts what a load test measures: the shop and a broker in this process, and Portico and
// its peers as processes of their own. Everything listens on free loopback ports.
package rig

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"text/template"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/process"
	"github.com/portico-bff/portico/fixtures/shop"
)

const topic = "changes"

// Settle is a little more than Portico's default settle: how long what it fetches just after a
// notification, or just after starting, is kept.
const Settle = 2200 * time.Millisecond

var (
	//go:embed portico.yaml varnish.vcl nginx.conf
	files   embed.FS
	configs = template.Must(template.ParseFS(files, "*"))
)

// Options configures a Rig.
type Options struct {
	Portico   string // the binary; "" builds it from source
	ServerCPU string // the CPUs for servers, as taskset spells them; "" pins nothing
	LoadCPU   string // the CPUs for this process
}

// Rig owns everything that it starts, until Close.
type Rig struct {
	options  Options
	dir      string
	cleanups []func()
}

// New prepares a Rig, and pins this process if the options say so.
func New(options Options) (*Rig, error) {
	var err error
	if options.Portico == "" {
		if options.Portico, err = process.Build("portico"); err != nil {
			return nil, fmt.Errorf("%w\nor name a binary with --portico", err)
		}
	}
	if options.ServerCPU != "" {
		pin := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", options.LoadCPU, strconv.Itoa(os.Getpid()))
		if output, err := pin.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("pin the load to CPU %s (this needs Linux and two cores; --server-cpu= pins nothing): %w\n%s", options.LoadCPU, err, output)
		}
	}
	r := &Rig{options: options}
	if r.dir, err = os.MkdirTemp("", "loadtest"); err != nil {
		return nil, err
	}
	return r, os.Chmod(r.dir, 0o755) // started by root, nginx works as another user
}

// Clear stops everything started so far. The Rig can be used again.
func (r *Rig) Clear() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

// Close stops everything and removes its files.
func (r *Rig) Close() {
	r.Clear()
	_ = os.RemoveAll(r.dir) // it is in the system's temporary folder
}

// Backend is a shop that announces its writes to a broker of its own.
type Backend struct {
	*shop.Shop
	broker string
}

// Backend starts a shop and its broker.
func (r *Rig) Backend(options shop.Options) (*Backend, error) {
	kafka, err := broker.Start(broker.Options{Topics: []string{topic}})
	if err != nil {
		return nil, err
	}
	options.Publisher = bus.NewKafkaPublisher(cluster.Options{Brokers: kafka.Addrs()}, topic)
	r.cleanups = append(r.cleanups, kafka.Close, func() { _ = options.Publisher.Close() })
	running, err := shop.Start(options)
	if err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, running.Close)
	return &Backend{Shop: running, broker: kafka.Addrs()[0]}, nil
}

// Reads counts the calls that the shop has had, other than the writes of a load test.
func (b *Backend) Reads() int {
	return b.Calls() - b.Products.Effects(shop.ProductChanged).Total()
}

// Server is a process under test.
type Server struct {
	*process.Process
	Addr  string // host:port
	Admin string // the URL of Portico's admin port

	ready time.Time
}

// AwaitSettled waits until a Portico has run long enough to keep what it fetches.
func (s *Server) AwaitSettled() { time.Sleep(Settle - time.Since(s.ready)) }

// URL is the server's URL for a path.
func (s *Server) URL(path string) string { return "http://" + s.Addr + path }

// Settings is how a Portico departs from the defaults.
type Settings struct {
	CacheSize string
	SignIn    bool   // demand a token of the shop's issuer
	Accounts  string // the URL from Rig.Accounts, which adds the screens
}

// Portico starts the real binary in front of a backend, and waits until it is caught up with Kafka.
func (r *Rig) Portico(backend *Backend, settings Settings) (*Server, error) {
	addrs, err := process.FreeAddrs(2)
	if err != nil {
		return nil, err
	}
	config, err := r.writeConfig("portico.yaml", configValues{
		Settings: settings, Listen: addrs[0], Admin: addrs[1], Shop: backend.Shop, Broker: backend.broker, Topic: topic,
		JWKS: backend.Products.URL() + identity.JWKSPath, Issuer: identity.Name, Audience: identity.Audience,
		Shelves: []string{"a", "b", "c", "d"},
	})
	if err != nil {
		return nil, err
	}
	server, err := r.start(addrs[0], r.options.Portico, "serve", "--config", config)
	if err != nil {
		return nil, err
	}
	server.Admin = "http://" + addrs[1]
	err = server.WaitLease(server.Admin)
	server.ready = time.Now()
	return server, err
}

// configValues is what the config templates can use.
type configValues struct {
	Settings
	Listen, Admin, Origin  string
	Shop                   *shop.Shop
	Broker, Topic          string
	JWKS, Issuer, Audience string
	Shelves                []string
}

func (r *Rig) writeConfig(name string, values configValues) (string, error) {
	file, err := os.Create(filepath.Join(r.dir, name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	return file.Name(), configs.ExecuteTemplate(file, name, values)
}

func (r *Rig) start(addr string, command ...string) (*Server, error) {
	if r.options.ServerCPU != "" {
		command = append([]string{"taskset", "--cpu-list", r.options.ServerCPU}, command...)
	}
	started, err := process.Start(process.Options{Path: command[0], Args: command[1:]})
	if err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, started.Kill)
	return &Server{Process: started, Addr: addr}, nil
}
