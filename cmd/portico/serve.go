package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/portico-bff/portico/bus/server"
	"github.com/portico-bff/portico/cache"
	"github.com/portico-bff/portico/facade"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/setup"
)

type configFlag struct {
	Config string `short:"c" help:"The YAML file." default:"portico.yaml" env:"PORTICO_CONFIG" placeholder:"FILE"`
}

func (f configFlag) load() (*config.Config, error) {
	c, err := config.Load(f.Config)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%w; name the file with --config", err)
	}
	return c, err
}

type serveCommand struct{ configFlag }

func (serveCommand) Help() string {
	return "SIGHUP reloads the file. SIGTERM drains after limits.drain_delay, and Ctrl-C at once.\n\n\tportico serve --config portico.yaml"
}

func (s serveCommand) Run(ctx context.Context) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	c, err := s.load()
	if err != nil {
		return err
	}
	f, err := facade.New(c, facade.Options{Version: version()})
	if err != nil {
		return err
	}
	if err := f.Listen(); err != nil {
		return err
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errTerminated) {
			f.Withdraw()
		}
		stop()
	})
	go cache.HoldMemory(serving, int64(c.Cache.Size))
	go func() {
		for range hangups {
			_ = f.Reload(s.load) // it logs why it refuses
		}
	}()
	return f.Serve(serving)
}

type busCommand struct{ configFlag }

func (busCommand) Help() string {
	return "The file needs only bus and notifications.\n\n\tportico bus --config bus.yaml"
}

func (b busCommand) Run(ctx context.Context) error {
	c, err := b.load()
	if err != nil {
		return err
	}
	if c.Bus == nil {
		return fmt.Errorf("%s has no bus section; add bus: {root_token: ..., callbacks: [...]}", b.Config)
	}
	listener, err := net.Listen("tcp", string(c.Bus.Listen))
	if err != nil {
		return fmt.Errorf("%w; set bus.listen to a free address", err)
	}
	slog.Info("listening", "addr", listener.Addr().String(), "version", version())
	kafka := c.Notifications.Kafka
	return server.Run(ctx, server.Options{
		Listener: listener, TLS: c.Bus.TLS.Config(), RootToken: c.Bus.RootToken, FormerRootToken: c.Bus.FormerRootToken,
		Callbacks: c.Bus.Allowed, CallbackTLS: c.Bus.CallbackTLS.Config(), Cluster: setup.Cluster(kafka), Topic: kafka.PublishTopic(),
	})
}
