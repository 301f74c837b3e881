package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
	"github.com/portico-bff/portico/upstreams"
)

const callTimeout = 10 * time.Second

// adminFlags reach a running façade.
type adminFlags struct {
	Admin string `help:"A running façade's admin port." default:"http://127.0.0.1:8081" env:"PORTICO_ADMIN" placeholder:"URL"`
	Token string `help:"Its admin token." env:"ADMIN_TOKEN"`
}

func (a adminFlags) url(path string) string {
	if !strings.Contains(a.Admin, "://") {
		a.Admin = "http://" + a.Admin
	}
	return strings.TrimRight(a.Admin, "/") + path
}

type notifyCommand struct {
	Type   string `arg:"" help:"create, update, delete or noop."`
	URL    string `arg:"" help:"The resource, by its upstream's url or one of its aliases."`
	Topic  string `help:"The event's topic, for subscribers of the bus."`
	Config string `short:"c" help:"Publish to this config's Kafka, or else to its admin port." placeholder:"FILE"`
	adminFlags
}

func (notifyCommand) Help() string {
	return "It returns once the event is safe.\n\n" +
		"\tportico notify update http://127.0.0.1:9002/products/7\n" +
		"\tportico notify --config portico.yaml delete https://products.example.com/products/7"
}

func (n notifyCommand) Run(ctx context.Context) error {
	event := bus.Event{Topic: n.Topic, Type: bus.Type(strings.ToLower(n.Type)), URL: n.URL}
	if err := event.Validate(); err != nil {
		return err
	}
	publisher, err := n.publisher()
	if err != nil {
		return err
	}
	defer publisher.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return publisher.Publish(ctx, event)
}

func (n notifyCommand) publisher() (*bus.Publisher, error) {
	if n.Config != "" {
		c, err := config.Load(n.Config)
		if err != nil {
			return nil, err
		}
		if set, err := upstreams.NewSet(upstreams.SetOptions{Upstreams: setup.Upstreams(c)}, nil); err == nil && len(c.Upstreams) > 0 && !set.Covers(n.URL) {
			// Other applications may be listening, so it is still sent.
			fmt.Fprintf(os.Stderr, "warning: the URL is under no upstream's url or aliases in %s, so it evicts nothing there\n", n.Config)
		}
		if kafka := c.Notifications.Kafka; kafka != nil && kafka.PublishTopic() != "" {
			return bus.NewKafkaPublisher(setup.Cluster(kafka), kafka.PublishTopic()), nil
		}
		n.Admin, n.Token = string(c.Admin.Listen), c.Admin.Token
	}
	return bus.NewHTTPPublisher(bus.HTTPOptions{URL: n.url("/events"), Token: n.Token}), nil
}

type healthCommand struct {
	URL string `arg:"" optional:"" default:"http://127.0.0.1:8081/readyz" help:"What to ask."`
}

func (h healthCommand) Run() error {
	response, err := (&http.Client{Timeout: callTimeout}).Get(h.URL)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
