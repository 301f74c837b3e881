package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/process"
	"github.com/portico-bff/portico/fixtures/shop"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type container struct {
	Image       string
	Entrypoint  []string
	Command     []string
	Environment map[string]string
	Volumes     []string
	Ports       []string
	Profiles    []string
	Healthcheck struct{ Test []string }
}

// composed runs the containers of docker-compose.yml as local processes. It changes only what a container
// engine would provide: each HOST:PORT becomes a free loopback port, and a mounted path becomes its source.
type composed struct {
	t          *testing.T
	root       string
	containers map[string]container
	addrs      map[string]string // "products:9002" → where it is here
	running    map[string]*process.Process
}

var (
	defaulted = regexp.MustCompile(`\$\{\w+:-([^}]*)\}`)
	hostPort  = regexp.MustCompile(`[\w.-]+:\d+`)
)

func readCompose(t *testing.T) *composed {
	c := &composed{t: t, root: must(process.Root()), addrs: map[string]string{}, running: map[string]*process.Process{}}
	text := defaulted.ReplaceAll(must(os.ReadFile(filepath.Join(c.root, "docker-compose.yml"))), []byte("$1"))
	var file struct{ Services map[string]container }
	// A key that overrides a merged one counts as a duplicate.
	if err := yaml.UnmarshalWithOptions(text, &file, yaml.AllowDuplicateMapKey()); err != nil {
		t.Fatal(err)
	}
	c.containers = file.Services
	return c
}

func (c *composed) addr(hostPort string) string {
	if c.addrs[hostPort] == "" {
		c.addrs[hostPort] = must(process.FreeAddrs(1))[0]
	}
	return c.addrs[hostPort]
}

// published is the URL that stands for a port of the host.
func (c *composed) published(port string) string {
	for name, container := range c.containers {
		for _, mapping := range container.Ports {
			if inside, found := strings.CutPrefix(mapping, "127.0.0.1:"+port+":"); found {
				return "http://" + c.addr(name+":"+inside)
			}
		}
	}
	c.t.Fatalf("no container publishes port %s", port)
	return ""
}

// localize rewrites words as the named container would understand them.
func (c *composed) localize(name string, words ...string) []string {
	var local []string
	for _, word := range words {
		word = hostPort.ReplaceAllStringFunc(word, func(addr string) string {
			return c.addr(strings.NewReplacer("0.0.0.0", name, "127.0.0.1", name).Replace(addr))
		})
		for _, volume := range c.containers[name].Volumes {
			parts := strings.Split(volume, ":")
			word = strings.Replace(word, parts[1], filepath.Join(c.root, parts[0]), 1)
		}
		local = append(local, strings.Replace(word, "=/tmp", "="+c.t.TempDir(), 1))
	}
	return local
}

func (c *composed) start(name string, extra ...string) *process.Process {
	container := c.containers[name]
	program := "portico" // the image's own entrypoint
	if len(container.Entrypoint) > 0 {
		program = container.Entrypoint[0]
	}
	var env []string
	for variable, value := range container.Environment {
		env = append(env, c.localize(name, variable+"="+value)...)
	}
	args := append(c.localize(name, container.Command...), extra...)
	started := must(process.Start(process.Options{Path: must(process.Build(program)), Args: args, Env: env}))
	c.t.Cleanup(started.Kill)
	return started
}

// up starts the embedded broker in Kafka's place, then the other containers, and runs their health checks.
func (c *composed) up() {
	create := c.containers["kafka"].Healthcheck.Test
	kafka := must(broker.Start(broker.Options{Topics: []string{create[slices.Index(create, "--topic")+1]}, Partitions: 3}))
	c.t.Cleanup(kafka.Close)
	c.addrs["kafka:9092"] = kafka.Addrs()[0]
	for name, container := range c.containers {
		if container.Image == "" && len(container.Profiles) == 0 {
			c.running[name] = c.start(name)
		}
	}
	for name, started := range c.running {
		check := c.localize(name, c.containers[name].Healthcheck.Test[1:]...)
		if err := started.WaitUntil(func() error { return exec.Command(must(process.Build(check[0])), check[1:]...).Run() }); err != nil {
			c.t.Fatal(err)
		}
	}
}

func send(t *testing.T, method, url, body string) gjson.Result {
	t.Helper()
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer := must(io.ReadAll(response.Body))
	if response.StatusCode >= 300 {
		t.Fatalf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return gjson.ParseBytes(answer)
}

func TestComposePublishesOnLoopbackAlone(t *testing.T) {
	for name, container := range readCompose(t).containers {
		for _, mapping := range container.Ports {
			if !strings.HasPrefix(mapping, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, mapping)
			}
		}
		if len(container.Profiles) == 0 && len(container.Healthcheck.Test) == 0 {
			t.Errorf("%s has no health check", name)
		}
	}
}

func TestComposeAsLocalProcesses(t *testing.T) {
	c := readCompose(t)
	c.up()
	for name, admin := range map[string]string{"portico-1": "8081", "portico-2": "8091"} {
		if err := c.running[name].WaitLease(c.published(admin)); err != nil {
			t.Fatal(err)
		}
	}
	replicas := []string{c.published("8080"), c.published("8090")}
	oak := func(replica string) gjson.Result { return send(t, "GET", replica+"/v1/search?q=oak", "") }
	// newCalls lists what the shop has been asked since the last look.
	newCalls := func() (calls []string) {
		for _, port := range []string{"9001", "9002", "9003"} {
			service := shop.Remote(c.published(port))
			calls = append(calls, must(service.Requests())...)
			if err := service.Reset(); err != nil {
				t.Fatal(err)
			}
		}
		return calls
	}
	awaitRefetch := func(replica, path string, done func(page gjson.Result) bool) {
		t.Helper()
		poll.Eventually(t, replica+" sees the change", func() bool { return done(oak(replica)) })
		if calls := newCalls(); !slices.Equal(calls, []string{"GET " + path}) {
			t.Errorf("after a change to %s, a replica asked for %q", path, calls)
		}
	}

	for _, replica := range replicas {
		if photos := oak(replica).Get("items.#.photo.url").Array(); len(photos) != 20 {
			t.Fatalf("the page has %d photos", len(photos))
		}
		if calls := newCalls(); len(calls) != 41 {
			t.Errorf("a cold page made %d calls: %q", len(calls), calls)
		}
		oak(replica)
		if calls := newCalls(); len(calls) != 0 {
			t.Errorf("a second request made calls: %q", calls)
		}
	}

	product := "/products/" + oak(replicas[0]).Get("items.3.id").Raw
	send(t, "PUT", c.published("9002")+product, `{"price": 12.5}`)
	newCalls()
	for _, replica := range replicas {
		awaitRefetch(replica, product, func(page gjson.Result) bool { return page.Get("items.3.price").Raw == "12.5" })
	}

	// The bus writes to the topic that the replicas read.
	bus := strings.Replace(c.published("8082"), "//", "//"+c.containers["bus"].Environment["BUS_ROOT_TOKEN"]+"@", 1)
	send(t, "POST", bus+"/topics/products", fmt.Sprintf(`{"type": "update", "url": %q}`, c.published("9002")+product))
	for _, replica := range replicas {
		awaitRefetch(replica, product, func(gjson.Result) bool { return must(shop.Remote(c.published("9002")).Stats()).Calls > 0 })
	}

	load := c.start("loadtest", "--pages=2", "--rate=50", "--duration=200ms")
	if err := load.Wait(); err != nil || !strings.Contains(load.Output(), "latency.svg") {
		t.Errorf("the load profile: %v\n%s", err, load.Output())
	}
	for _, name := range slices.Sorted(maps.Keys(c.running)) {
		stop := c.running[name].Stop
		if strings.HasPrefix(name, "portico-") { // Ctrl-C spares the test the drain delay
			stop = func() error { return errors.Join(c.running[name].Signal(os.Interrupt), c.running[name].Wait()) }
		}
		if err := stop(); err != nil {
			t.Errorf("%s did not stop cleanly: %v\n%s", name, err, c.running[name].Output())
		}
	}
}
