package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
)

type peersCommand struct {
	roundFlags
	Chart string `default:"loadtest-peers.svg" help:"Where to write the chart: .svg, .png or .pdf."`
}

func (c *peersCommand) Run(ctx context.Context) error {
	r, err := c.newRig()
	if err != nil {
		return err
	}
	defer r.Close()
	report.Progress("starting Portico, bare Fiber, Varnish and nginx")
	s, bareServer, err := startWithBare(ctx, r)
	if err != nil {
		return err
	}
	origin := r.Origin(s.backend)
	varnishServer, err := r.Varnish(origin)
	if err != nil {
		return err
	}
	nginxServer, err := r.Nginx(origin)
	if err != nil {
		return err
	}

	report.Progress("filling their caches and comparing all %d pages", rig.Pages)
	peers := []string{bareServer.URL(""), nginxServer.URL(""), varnishServer.URL(""), varnishServer.URL(rig.ESIPrefix)}
	if err := samePages(ctx, s.portico.URL(""), peers); err != nil {
		return err
	}
	fmt.Printf("All five give the same JSON, byte for byte, on all %d pages.\n\n", rig.Pages)

	pages := plainPages("", rig.Pages)
	var (
		bare    = s.rival("bare Fiber", bareServer, pages)
		portico = s.contender("Portico", pages)
		nginx   = s.rival("nginx, ready-made page", nginxServer, pages)
		varnish = s.rival("Varnish, ready-made page", varnishServer, pages)
		esi     = s.rival("Varnish, 41 parts by ESI", varnishServer, plainPages(rig.ESIPrefix, rig.Pages))
	)
	contenders := []*contender{bare, portico, nginx, varnish, esi}
	err = c.compare(ctx, contenders,
		target{name: "CPU, Portico / bare Fiber", figure: cpu, of: portico, to: bare},
		target{name: "CPU, nginx / Portico", figure: cpu, of: nginx, to: portico, atLeast: 1},
		target{name: "CPU, Varnish ready-made / Portico", figure: cpu, of: varnish, to: portico},
		target{name: "CPU, Varnish ESI / Portico", figure: cpu, of: esi, to: portico, atLeast: 70},
	)
	if err != nil {
		return err
	}
	var costs []report.Cost
	for _, c := range contenders {
		costs = append(costs, report.Cost{Name: c.name, Spread: c.spread(cpu)})
	}
	return report.CostChart(c.Chart, costs)
}

// samePages checks every page of each peer against Portico's. All are given as base URLs.
func samePages(ctx context.Context, portico string, peers []string) error {
	for i := 0; i < rig.Pages && ctx.Err() == nil; i++ {
		want, err := rig.Get(portico + rig.PagePath(i))
		if err != nil {
			return err
		}
		for _, peer := range peers {
			got, err := rig.Get(peer + rig.PagePath(i))
			if err != nil {
				return err
			}
			if !bytes.Equal(got.Body, want.Body) {
				return fmt.Errorf("%s differs from Portico's page:\n%s\nPortico's is:\n%s", peer+rig.PagePath(i), got.Body, want.Body)
			}
		}
	}
	return ctx.Err()
}
