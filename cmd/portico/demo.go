//go:build !nodemo

package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/portico-bff/portico/fixtures/demo"
)

const demoExample = "\tportico demo\n"

type demoCommands struct {
	Demo demoCommand `cmd:"" help:"Run a mock shop, a broker and a façade, with nothing else installed."`
}

type demoCommand struct {
	Port     int           `help:"The façade's port; the admin port, the bus and the shop page take the next three. 0 picks free ones." default:"8080"`
	ShopPort int           `help:"The first of the shop's three ports. 0 picks free ones." default:"9001"`
	Latency  time.Duration `help:"How long the shop takes to answer." default:"50ms"`
}

func (d demoCommand) Run(ctx context.Context) error {
	return demo.Run(ctx, demo.Options{
		Port: d.Port, ShopPort: d.ShopPort, Latency: d.Latency, Version: version(), Out: os.Stdout,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
}
