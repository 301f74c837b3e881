package rig

import (
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/gofiber/fiber/v2"
	"golang.org/x/sync/errgroup"

	"github.com/portico-bff/portico/fixtures/shop"
)

// These go before a PagePath to choose another of Bare's handlers.
const (
	GzipPrefix        = "/gzip"  // the page as Portico compressed it
	NotModifiedPrefix = "/304"   // a 304 with the page's ETag
	FetchPrefix       = "/fetch" // the page's 41 GETs, made with net/http and thrown away
)

// Bare is the floor under Portico: Fiber handlers that send bytes which they already hold.
type Bare struct {
	Listen                   string
	Source                   string // a Portico, whose pages are copied at start-up
	Pages                    int
	Search, Products, Photos string
}

type barePage struct {
	plain, gzip []byte
	etag        string
}

// Run serves until the process is killed.
func (b *Bare) Run() error {
	pages := map[string]barePage{}
	for i := range b.Pages {
		plain, err := Get(b.Source + PagePath(i))
		if err != nil {
			return err
		}
		compressed, err := Get(b.Source+PagePath(i), "Accept-Encoding: gzip")
		if err != nil {
			return err
		}
		pages[strconv.Itoa(i+1)] = barePage{plain.Body, compressed.Body, plain.Header.Get("ETag")}
	}
	// With its default buffer Fiber sends a page uncopied, which is faster than with a larger one.
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Get("/v1/search", func(c *fiber.Ctx) error {
		c.Response().Header.SetContentType(fiber.MIMEApplicationJSON)
		return c.Send(pages[c.Query("page")].plain)
	})
	app.Get(GzipPrefix+"/v1/search", func(c *fiber.Ctx) error {
		c.Response().Header.SetContentType(fiber.MIMEApplicationJSON)
		c.Response().Header.SetContentEncoding("gzip")
		return c.Send(pages[c.Query("page")].gzip)
	})
	app.Get(NotModifiedPrefix+"/v1/search", func(c *fiber.Ctx) error {
		c.Status(fiber.StatusNotModified).Set(fiber.HeaderETag, pages[c.Query("page")].etag)
		return nil
	})
	app.Get(FetchPrefix+"/v1/search", func(c *fiber.Ctx) error { return b.fetch(c.QueryInt("page")) })
	return app.Listen(b.Listen)
}

// fetch makes a page's calls in Portico's order and with its parallelism, but parses and keeps nothing.
func (b *Bare) fetch(page int) error {
	if err := discard(b.Search + "/search?page=" + strconv.Itoa(page)); err != nil {
		return err
	}
	var group errgroup.Group
	for i := range shop.PageSize {
		id := strconv.Itoa((page-1)*shop.PageSize + i + 1)
		group.Go(func() error {
			if err := discard(b.Products + "/products/" + id); err != nil {
				return err
			}
			return discard(b.Photos + "/photos/" + id)
		})
	}
	return group.Wait()
}

var bareClient = &http.Client{Transport: client.Transport}

func discard(url string) error {
	response, err := bareClient.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
