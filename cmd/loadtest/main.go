// Command loadtest measures Portico through its sockets: cached against uncached, against peers,
// on each fast path, for memory, and when services fail. docs/loadtest.md gives the method.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/portico-bff/portico/cmd/loadtest/busload"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
)

type commands struct {
	Scenarios scenariosCommand `cmd:"" default:"withargs" help:"One page at a fixed rate: sequential, parallel, cold, cached, and cached while products change. The default."`
	Aim       aimCommand       `cmd:"" help:"Send a fixed rate to a façade that is already running."`
	Peers     peersCommand     `cmd:"" help:"Compare a cached page with bare Fiber, Varnish and nginx."`
	Paths     pathsCommand     `cmd:"" help:"Compare each fast path with its baseline."`
	Screens   screensCommand   `cmd:"" help:"Compare a personal page with a hand-written BFF, and computed fields with copied ones."`
	Soak      soakCommand      `cmd:"" help:"Watch memory with ten times more data than the cache holds."`
	Failures  failuresCommand  `cmd:"" help:"Measure pages with the photo service dead or hanging, and under overload."`
	Bus       busload.Command  `cmd:"" help:"Measure the HTTP bus on Apache Kafka: the delay to a webhook, and publishes a second."`
	Bare      rig.Bare         `cmd:"" hidden:"" help:"Be the bare Fiber server of the other commands."`
	BFF       rig.BFF          `cmd:"" name:"bff" hidden:"" help:"Be the hand-written BFF of screens."`
}

// binaryFlag is shared by the commands that start Portico.
type binaryFlag struct {
	Portico string `type:"existingfile" help:"The portico binary. By default it is built from source."`
}

// pinnedFlags is shared by the commands that give server and load a core each.
type pinnedFlags struct {
	binaryFlag
	ServerCPU string `name:"server-cpu" default:"0" help:"CPUs for the server, as taskset spells them. Empty pins nothing."`
	LoadCPU   string `name:"load-cpu" default:"1" help:"CPUs for the load, the shop and the broker."`
}

func (f pinnedFlags) newRig() (*rig.Rig, error) {
	return rig.New(rig.Options{Portico: f.Portico, ServerCPU: f.ServerCPU, LoadCPU: f.LoadCPU})
}

// positive refuses flags of zero or less, which would mean no load or load without end.
func positive(names string, values ...int64) error {
	if slices.Min(values) <= 0 {
		return errors.New(names + " must be above zero")
	}
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	parsed := kong.Parse(&commands{}, kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Description("Load tests for Portico. Servers run on free loopback ports and stop with the test."))
	err := parsed.Run()
	stop()
	parsed.FatalIfErrorf(err)
}
