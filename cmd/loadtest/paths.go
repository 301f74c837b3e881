package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/portico-bff/portico/cmd/loadtest/closedloop"
	"github.com/portico-bff/portico/cmd/loadtest/report"
	"github.com/portico-bff/portico/cmd/loadtest/rig"
	"github.com/portico-bff/portico/fixtures/shop"
)

// row is one measurement that can be run alone.
type row struct {
	name, title string
	run         func(context.Context, *rig.Rig) error
}

// runRows runs the chosen rows, or all, each on servers of its own.
func (f pinnedFlags) runRows(ctx context.Context, chosen []string, rows []row) error {
	r, err := f.newRig()
	if err != nil {
		return err
	}
	defer r.Close()
	for _, row := range rows {
		if len(chosen) > 0 && !slices.Contains(chosen, row.name) {
			continue
		}
		fmt.Printf("== %s: %s\n\n", row.name, row.title)
		if err := row.run(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		r.Clear()
	}
	return nil
}

type pathsCommand struct {
	roundFlags
	Rows []string `arg:"" optional:"" enum:"plain,gzip,304,signed-in,new-page,changes,cold,large,wide" help:"Which to run, of ${enum}. The default is all."`
}

func (c *pathsCommand) Run(ctx context.Context) error {
	return c.runRows(ctx, c.Rows, []row{
		{"plain", "a cached page", c.plain},
		{"gzip", "a cached page, compressed", c.gzip},
		{"304", "a cached page that the client already has", c.notModified},
		{"signed-in", "a cached page, for 500 users whose tokens were seen before", c.signedIn},
		{"new-page", "a page never asked for before, from cached parts", c.newPage},
		{"changes", "500 changes a second across 10,000 products, 500 pages in use", c.changes},
		{"cold", "a page of which nothing is cached", c.cold},
		{"large", "a cached page made from 500 KB documents", c.large},
		{"wide", "pages of 200 products", c.wide},
	})
}

func (c *pathsCommand) againstBare(ctx context.Context, portico, bare *contender, atMost float64) error {
	return c.compare(ctx, []*contender{bare, portico}, target{name: "CPU, Portico / bare Fiber", figure: cpu, of: portico, to: bare, atMost: atMost})
}

func (c *pathsCommand) plain(ctx context.Context, r *rig.Rig) error {
	s, bare, err := startWithBare(ctx, r)
	if err != nil {
		return err
	}
	pages := plainPages("", rig.Pages)
	return c.againstBare(ctx, s.contender("Portico", pages), s.rival("bare Fiber", bare, pages), 0)
}

func (c *pathsCommand) gzip(ctx context.Context, r *rig.Rig) error {
	s, bare, err := startWithBare(ctx, r)
	if err != nil {
		return err
	}
	const accept = "Accept-Encoding: gzip"
	return c.againstBare(ctx, s.contender("Portico", plainPages("", rig.Pages, accept)),
		s.rival("bare Fiber, the same gzip", bare, plainPages(rig.GzipPrefix, rig.Pages, accept)), 1.5)
}

func (c *pathsCommand) notModified(ctx context.Context, r *rig.Rig) error {
	s, bareServer, err := startWithBare(ctx, r)
	if err != nil {
		return err
	}
	conditions := make([]string, rig.Pages)
	for i := range conditions {
		page, err := rig.Get(s.portico.URL(rig.PagePath(i)))
		if err != nil {
			return err
		}
		conditions[i] = "If-None-Match: " + page.Header.Get("ETag")
	}
	portico := s.contender("Portico", pagesWith("", conditions))
	bare := s.rival("bare Fiber, a 304", bareServer, pagesWith(rig.NotModifiedPrefix, conditions))
	portico.status, bare.status = http.StatusNotModified, http.StatusNotModified
	return c.againstBare(ctx, portico, bare, 1.5)
}

// pagesWith asks for page i with header line i.
func pagesWith(prefix string, headers []string) closedloop.Requests {
	return closedloop.Cycle(len(headers), func(i int) []byte { return closedloop.Get(prefix+rig.PagePath(i), headers[i]) })
}

func (c *pathsCommand) signedIn(ctx context.Context, r *rig.Rig) error {
	s, bare, err := startWithBare(ctx, r)
	if err != nil {
		return err
	}
	s.portico.Kill()
	if s.portico, err = r.Portico(s.backend, rig.Settings{SignIn: true}); err != nil {
		return err
	}
	credentials, err := signIn(s.backend, rig.Pages)
	if err != nil {
		return err
	}
	anonymous := closedloop.Load{Addr: s.portico.Addr, Connections: 1, Count: 1, Requests: plainPages("", 1), Status: http.StatusUnauthorized}
	if _, err := closedloop.Run(ctx, anonymous); err != nil {
		return fmt.Errorf("check that a token is needed: %w", err)
	}
	pages := pagesWith("", credentials)
	if err := warm(ctx, s.portico, rig.Pages, pages); err != nil {
		return err
	}
	return c.againstBare(ctx, s.contender("Portico", pages), s.rival("bare Fiber, ignoring the token", bare, pages), 1.5)
}

// newPages caches every part of the pages that hold so many products, and returns requests for such pages.
// Each is four search results drawn at random, so in practice none comes twice.
func newPages(ctx context.Context, portico *rig.Server, products int) (closedloop.Requests, error) {
	size := products / 4
	shelves := shop.ProductCount / size
	suffix := fmt.Sprintf("?size=%d HTTP/1.1\r\nHost: localhost\r\n\r\n", size)
	request := func(buffer []byte, shelf func(position int) int) []byte {
		buffer = append(buffer, "GET /v1/shelves"...)
		for position := range 4 {
			buffer = strconv.AppendInt(append(buffer, '/'), int64(shelf(position)+1), 10)
		}
		return append(buffer, suffix...)
	}
	everyShelfInEveryPosition := func(buffer []byte, n int) []byte {
		return request(buffer, func(position int) int { return (n + position) % shelves })
	}
	random := func(buffer []byte, _ int) []byte {
		return request(buffer, func(int) int { return rand.IntN(shelves) })
	}
	if err := warm(ctx, portico, shelves, everyShelfInEveryPosition); err != nil {
		return nil, err
	}
	// Ask for as many as would fill the cache, so that whatever Portico does with them is in its steady state.
	const cacheSize, productSize = 256 << 20, 500
	fill := closedloop.Load{Addr: portico.Addr, Connections: coldConnections, Requests: random, Status: http.StatusOK, Count: cacheSize / productSize / products}
	_, err := closedloop.Run(ctx, fill)
	return random, err
}

func (c *pathsCommand) newPage(ctx context.Context, r *rig.Rig) error {
	s, bare, err := startWithBare(ctx, r)
	if err != nil {
		return err
	}
	pages, err := newPages(ctx, s.portico, shop.PageSize)
	if err != nil {
		return err
	}
	variants := func(buffer []byte, _ int) []byte {
		buffer = append(append(buffer, "GET "...), rig.PagePath(rand.IntN(rig.Pages))...)
		buffer = strconv.AppendUint(append(buffer, "&variant="...), rand.Uint64(), 36)
		return append(buffer, " HTTP/1.1\r\nHost: localhost\r\n\r\n"...)
	}
	one, four := s.contender("Portico, from one search", variants), s.contender("Portico, from four searches", pages)
	baseline := s.rival("bare Fiber", bare, plainPages("", rig.Pages))
	return c.compare(ctx, []*contender{baseline, one, four},
		target{name: "CPU, one search / bare Fiber", figure: cpu, of: one, to: baseline, atMost: 3},
		target{name: "CPU, four searches / bare Fiber", figure: cpu, of: four, to: baseline, atMost: 3})
}

func (c *pathsCommand) changes(ctx context.Context, r *rig.Rig) error {
	s, err := startWarmStack(ctx, r, shop.Options{}, rig.Pages)
	if err != nil {
		return err
	}
	pages := plainPages("", rig.Pages)
	quiet, changing := s.contender("quiet", pages), s.contender("500 changes/s", pages)
	changing.around = func(round func() error) error { return whileChanging(ctx, s.backend, 500, round) }
	// A change is fetched again when it has settled, so both states take that long to reach.
	quiet.leadIn, changing.leadIn = rig.Settle, rig.Settle
	return c.compare(ctx, []*contender{quiet, changing},
		target{name: "rate, changing / quiet", figure: rate, of: changing, to: quiet, atLeast: 0.7},
		target{name: "pages per CPU second, changing / quiet", figure: cpu, of: quiet, to: changing})
}

func (c *pathsCommand) cold(ctx context.Context, r *rig.Rig) error {
	if err := coldLatency(ctx, r, 4*c.Rounds); err != nil {
		return err
	}
	s, err := startStack(r, shop.Options{}, rig.Settings{})
	if err != nil {
		return err
	}
	bareServer, err := r.Bare(s.portico, s.backend, 1)
	if err != nil {
		return err
	}
	bare := s.rival("41 bare net/http GETs", bareServer, plainPages(rig.FetchPrefix, rig.Pages))
	portico := s.contender("Portico, cold", plainPages("", rig.Pages))
	bare.once, portico.once = rig.Pages, rig.Pages
	portico.around = func(round func() error) error {
		portico.server.Kill()
		if portico.server, err = r.Portico(s.backend, rig.Settings{}); err != nil {
			return err
		}
		return round()
	}
	if err := c.compare(ctx, []*contender{bare, portico}, target{name: "CPU, Portico / bare GETs", figure: cpu, of: portico, to: bare}); err != nil {
		return err
	}
	perCall := func(r round) float64 { return r.cpu / rig.CallsPerPage }
	report.Table([][]string{
		{"", "CPU µs/upstream call"},
		{"bare net/http GET", bare.spread(perCall).String()},
		{"Portico, all its work included", portico.spread(perCall).String()},
	})
	return nil
}

// coldLatency times the first pages of a new Portico, one at a time, on services that take 50 ms.
func coldLatency(ctx context.Context, r *rig.Rig, pages int) error {
	defer r.Clear()
	s, err := startStack(r, shop.Options{Latency: 50 * time.Millisecond}, rig.Settings{})
	if err != nil {
		return err
	}
	pages = min(pages, rig.Pages)
	result, err := closedloop.Run(ctx, closedloop.Load{Addr: s.portico.Addr, Connections: 1, Count: pages, Requests: plainPages("", pages), Status: http.StatusOK})
	if err != nil {
		return err
	}
	calls := s.backend.Reads()
	met := report.Quantile(result.Latencies, 0.5) <= 165*time.Millisecond && calls == pages*rig.CallsPerPage
	report.Table([][]string{
		{"on 50 ms services", "calls/page", "p50 ms", "slowest ms", "target"},
		{
			fmt.Sprint(pages, " cold pages"), report.Number(float64(calls) / float64(pages)),
			percentile(result.Latencies, 0.5), percentile(result.Latencies, 1), "41 calls, p50 at most 165", report.Verdict(met),
		},
	})
	return nil
}

func (c *pathsCommand) large(ctx context.Context, r *rig.Rig) error {
	const pages = 5 // their 200 documents take 100 MB of the default 256 MiB
	small, err := startWarmStack(ctx, r, shop.Options{}, pages)
	if err != nil {
		return err
	}
	large, err := startWarmStack(ctx, r, shop.Options{Padding: 500_000}, pages)
	if err != nil {
		return err
	}
	usual, padded := small.contender("small documents", plainPages("", pages)), large.contender("500 KB documents", plainPages("", pages))
	return c.compare(ctx, []*contender{usual, padded}, target{name: "CPU, large / small", figure: cpu, of: padded, to: usual, atMost: 1.05})
}

func (c *pathsCommand) wide(ctx context.Context, r *rig.Rig) error {
	var hits, news []*contender
	for _, products := range []int{shop.PageSize, 10 * shop.PageSize} {
		s, err := startStack(r, shop.Options{}, rig.Settings{})
		if err != nil {
			return err
		}
		count := shop.ProductCount / products
		cached := closedloop.Cycle(count, func(i int) []byte { return closedloop.Get(fmt.Sprint(rig.PagePath(i), "&size=", products)) })
		if err := warm(ctx, s.portico, count, cached); err != nil {
			return err
		}
		fresh, err := newPages(ctx, s.portico, products)
		if err != nil {
			return err
		}
		hits = append(hits, s.contender(fmt.Sprint("cached, ", products, " products"), cached))
		news = append(news, s.contender(fmt.Sprint("new, ", products, " products"), fresh))
	}
	return c.compare(ctx, slices.Concat(hits, news),
		target{name: "CPU a product, cached, 200 / 20", figure: cpu, of: hits[1], to: hits[0], scale: 0.1, atMost: 1.5},
		target{name: "CPU a product, new, 200 / 20", figure: cpu, of: news[1], to: news[0], scale: 0.1, atMost: 1.5})
}
