package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync/atomic"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/fixtures/shop"
)

type screensCommand struct {
	roundFlags
	Searches int      `default:"500" help:"Distinct searches, at most 500."`
	Users    int      `default:"2000" help:"Signed-in users."`
	Rows     []string `arg:"" optional:"" enum:"personal,computed" help:"Which to run, of ${enum}. The default is both."`
}

func (c *screensCommand) Run(ctx context.Context) error {
	if min(c.Searches, c.Users) < 2 {
		return errors.New("--searches and --users must be at least 2")
	}
	c.Searches = min(c.Searches, rig.Pages)
	return c.runRows(ctx, c.Rows, []row{
		{"personal", fmt.Sprintf("a personal page never seen before, %d searches by %d users", c.Searches, c.Users), c.personal},
		{"computed", "a cached page with computed fields", c.computed},
	})
}

func screenPage(path string, search int) string { return path + "?page=" + strconv.Itoa(search+1) }

func (c *screensCommand) computed(ctx context.Context, r *rig.Rig) error {
	s, err := startStack(r, shop.Options{}, rig.Settings{Accounts: r.Accounts()})
	if err != nil {
		return err
	}
	var both []*contender
	for _, path := range []string{rig.CopiedPath, rig.ComputedPath} {
		pages := closedloop.Cycle(c.Searches, func(i int) []byte { return closedloop.Get(screenPage(path, i)) })
		if err := warm(ctx, s.portico, c.Searches, pages); err != nil {
			return err
		}
		both = append(both, s.contender(path, pages))
	}
	return c.compare(ctx, both, target{name: "CPU, computed / copied", figure: cpu, of: both[1], to: both[0], atMost: 1.05})
}

func (c *screensCommand) personal(ctx context.Context, r *rig.Rig) error {
	accounts := r.Accounts()
	s, err := startStack(r, shop.Options{}, rig.Settings{Accounts: accounts})
	if err != nil {
		return err
	}
	bffServer, err := r.BFF(s.backend, accounts)
	if err != nil {
		return err
	}
	credentials, err := signIn(s.backend, c.Users)
	if err != nil {
		return err
	}
	report.Progress("filling both caches and comparing their pages")
	s.portico.AwaitSettled()
	if err := c.samePersonalPages(ctx, s.portico, bffServer, credentials); err != nil {
		return err
	}

	before, err := cacheState(s.portico)
	if err != nil {
		return err
	}
	var askedOfBFF, askedOfPortico atomic.Int64
	bff := s.rival("hand-written BFF", bffServer, c.everyPair(credentials, &askedOfBFF))
	portico := s.contender("Portico", c.everyPair(credentials, &askedOfPortico))
	if err := c.compare(ctx, []*contender{bff, portico}, target{name: "CPU, Portico / hand-written BFF", figure: cpu, of: portico, to: bff, atMost: 0.667}); err != nil {
		return err
	}
	after, err := cacheState(s.portico)
	if err != nil {
		return err
	}
	asked := askedOfPortico.Load()
	growth := float64(after.Used-before.Used) / float64(asked)
	describe := func(c metrics.Cache) string {
		return fmt.Sprintf("%s MiB in %d entries", report.Number(report.Mebibytes(uint64(c.Used))), c.Entries)
	}
	report.Table([][]string{
		{"Portico's cache before", "after", "pages", "growth, bytes/page", "target"},
		{describe(before), describe(after), fmt.Sprint(asked), fmt.Sprintf("%.1f", growth), "under 10", report.Verdict(growth < 10)},
	})
	if pairs := int64(c.Searches * c.Users); asked > pairs {
		fmt.Printf("There are only %d pages, so some came again: raise --users, or lower --rounds.\n", pairs)
	}
	return nil
}

// everyPair asks for each search as each user, in a scattered order, before it repeats one.
// It passes over those that samePersonalPages has seen. asked counts across rounds.
func (c *screensCommand) everyPair(credentials []string, asked *atomic.Int64) closedloop.Requests {
	const stride = 2_654_435_761 // a prime, so its multiples visit every pair
	pairs := int64(c.Searches * c.Users)
	return func(buffer []byte, _ int) []byte {
		var search, user int
		for compared := true; compared; compared = user%c.Searches == search || search%c.Users == user {
			pair := int(asked.Add(1) % pairs * stride % pairs)
			search, user = pair%c.Searches, pair/c.Searches
		}
		buffer = strconv.AppendInt(append(buffer, "GET "+rig.PersonalPath+"?page="...), int64(search+1), 10)
		buffer = append(append(buffer, " HTTP/1.1\r\nHost: localhost\r\n"...), credentials[user]...)
		return append(buffer, "\r\n\r\n"...)
	}
}

// samePersonalPages compares a page of every user and of every search, which also fills both caches.
func (c *screensCommand) samePersonalPages(ctx context.Context, portico, bff *rig.Server, credentials []string) error {
	pages, favourites := max(c.Users, c.Searches), 0
	for i := 0; i < pages && ctx.Err() == nil; i++ {
		path := screenPage(rig.PersonalPath, i%c.Searches)
		var bodies [2][]byte
		var decoded [2]any
		for j, server := range []*rig.Server{portico, bff} {
			answer, err := rig.Get(server.URL(path), credentials[i%c.Users])
			if err != nil {
				return err
			}
			bodies[j] = answer.Body
			if err := json.Unmarshal(answer.Body, &decoded[j]); err != nil {
				return err
			}
		}
		if !reflect.DeepEqual(decoded[0], decoded[1]) {
			return fmt.Errorf("%s differs. Portico's is:\n%s\nThe BFF's is:\n%s", path, bodies[0], bodies[1])
		}
		favourites += bytes.Count(bodies[0], []byte(`"favourite":true`))
	}
	fmt.Printf("Both give equal JSON on %d pages, which mark %d favourites.\n\n", pages, favourites)
	return ctx.Err()
}

func cacheState(portico *rig.Server) (metrics.Cache, error) {
	var status metrics.Status
	answer, err := rig.Get(portico.Admin + "/status")
	if err == nil {
		err = json.Unmarshal(answer.Body, &status)
	}
	return status.Cache, err
}
