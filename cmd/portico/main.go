// Command portico is a façade for mobile apps: one request in, the links across
// your REST services followed in parallel, one JSON document out.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
)

type cli struct {
	demoCommands
	Serve   serveCommand   `cmd:"" help:"Run the façade."`
	Check   checkCommand   `cmd:"" help:"Check a config file."`
	Test    testCommand    `cmd:"" help:"Record pages, and replay them without the services."`
	Explain explainCommand `cmd:"" help:"Show the fetches behind a page."`
	OpenAPI openAPICommand `cmd:"" name:"openapi" help:"Print the OpenAPI document of a config file."`
	Schema  schemaCommand  `cmd:"" help:"Print the JSON Schema of config files, for editors."`
	Notify  notifyCommand  `cmd:"" help:"Announce that a resource has changed."`
	Bus     busCommand     `cmd:"" help:"Run the HTTP bus, for services without a Kafka client."`
	Health  healthCommand  `cmd:"" help:"Exit with 0 if a URL answers 2xx, for health checks."`
	Version versionCommand `cmd:"" help:"Print the version."`

	LogLevel  slog.Level `help:"debug, info, warn or error. debug logs each request." default:"info" env:"PORTICO_LOG_LEVEL"`
	LogFormat string     `help:"text or json." enum:"text,json" default:"text" env:"PORTICO_LOG_FORMAT"`
}

const description = `A façade for mobile apps: one request in, the links across your REST services followed in parallel, one JSON document out.

Examples:

` + demoExample + `	portico check --config portico.yaml
	portico explain --config portico.yaml '/v1/search?q=oak'
	portico serve --config portico.yaml`

func main() {
	var c cli
	parser := kong.Must(&c, kong.Name("portico"), kong.Description(description), kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	args := os.Args[1:]
	if len(args) == 0 || args[0] == "help" {
		args = append(args[min(len(args), 1):], "--help")
	}
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(refuseSecondConfig(command))

	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	} else {
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	}

	command.BindTo(untilSignal(), (*context.Context)(nil))
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// errTerminated is the cause of a context that SIGTERM ended, and not Ctrl-C.
var errTerminated = fmt.Errorf("SIGTERM: %w", context.Canceled)

// untilSignal returns a context that the first signal ends. A second ends the
// process without waiting for the drain.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		var cause error
		if <-signals == syscall.SIGTERM {
			cause = errTerminated
		}
		signal.Stop(signals)
		cancel(cause)
	}()
	return ctx
}

// refuseSecondConfig is needed because kong would keep the last value, and ignore the other files.
func refuseSecondConfig(command *kong.Context) error {
	seen := false
	for _, step := range command.Path {
		if step.Flag == nil || step.Flag.Name != "config" {
			continue
		}
		if seen {
			return errors.New("--config takes one file; list the others under its include")
		}
		seen = true
	}
	return nil
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("portico", version())
	return err
}

// version is what the Go tool stamped from the checkout's tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
