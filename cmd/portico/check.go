package main

import (
	"fmt"
	"strings"

	"github.com/portico-bff/portico/facade/compat"
	"github.com/portico-bff/portico/facade/config"
)

type checkCommand struct {
	configFlag
	Against string `help:"An earlier config. Fail on each change since then that would break an installed app." placeholder:"FILE"`
}

func (checkCommand) Help() string {
	return "Each problem is printed with its file, line and fix. No service is called.\n\n" +
		"\tportico check --config portico.yaml\n" +
		"\tportico check --config portico.yaml --against released/portico.yaml"
}

func (k checkCommand) Run() error {
	c, err := k.load()
	if err != nil {
		return err
	}
	if k.Against != "" {
		return k.compare(c)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s is valid\n", k.Config)
	for _, name := range c.Files()[1:] {
		fmt.Fprintf(&out, "  includes %s\n", name)
	}
	for _, u := range c.Upstreams {
		fmt.Fprintf(&out, "  upstream %s at %s\n", u.Name, u.Value.URL)
	}
	for i := range c.Endpoints {
		fmt.Fprintf(&out, "  %s\n", c.Endpoints[i].Value.Name())
	}
	_, err = fmt.Print(out.String())
	return err
}

func (k checkCommand) compare(c *config.Config) error {
	old, err := config.Load(k.Against)
	if err != nil {
		return err
	}
	// A copy of the main file alone would be compared with today's included files, and always pass.
	if shared := old.SharedFile(c); shared != "" {
		return fmt.Errorf("both configs include %s; give --against a copy of the whole folder, as git worktree add makes", shared)
	}
	if breaks := compat.Breaks(old, c); len(breaks) > 0 {
		return fmt.Errorf("%s would break apps that were built for %s:\n  %s", k.Config, k.Against, strings.Join(breaks, "\n  "))
	}
	_, err = fmt.Printf("%s is valid, and breaks no app that was built for %s\n", k.Config, k.Against)
	return err
}
