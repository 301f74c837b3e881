// Command shop runs the mock shop of package fixtures/shop as a process.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/shop"
)

type command struct {
	Services []string `arg:"" optional:"" enum:"search,products,photos" help:"Which of search, products and photos to run. The default is all."`

	Search   string `group:"Listeners" default:"127.0.0.1:9001" help:"Address of the search service."`
	Products string `group:"Listeners" default:"127.0.0.1:9002" help:"Address of the products service."`
	Photos   string `group:"Listeners" default:"127.0.0.1:9003" help:"Address of the photos service."`

	SearchURL   string `group:"Links" env:"SEARCH_URL" help:"How links spell the search service, if not by its listener."`
	ProductsURL string `group:"Links" env:"PRODUCTS_URL" help:"The same for products."`
	PhotosURL   string `group:"Links" env:"PHOTOS_URL" help:"The same for photos."`
	ImagesURL   string `group:"Links" env:"IMAGES_URL" help:"The photos service as a browser reaches it."`

	Brokers []string      `env:"KAFKA_BROKER" help:"Kafka brokers to announce writes to. Without any, nothing is announced."`
	Topic   string        `default:"changes" help:"Kafka topic for announcements."`
	Latency time.Duration `default:"50ms" help:"How long each answer takes."`
	Padding int           `help:"Bytes of reviews to add to each product and photo."`
}

func main() {
	var c command
	parsed := kong.Parse(&c, kong.Description("A mock shop: search, products and photos, as HAL over HTTP."))
	parsed.FatalIfErrorf(c.run())
}

func (c command) run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options := shop.Options{
		Search: c.Search, Products: c.Products, Photos: c.Photos, Only: c.Services,
		URLs:    shop.URLs{Search: c.SearchURL, Products: c.ProductsURL, Photos: c.PhotosURL, Images: c.ImagesURL},
		Latency: c.Latency, Padding: c.Padding,
	}
	if len(c.Brokers) > 0 {
		options.Publisher = bus.NewKafkaPublisher(cluster.Options{Brokers: c.Brokers}, c.Topic)
		defer options.Publisher.Close()
	}
	running, err := shop.Start(options)
	if err != nil {
		return err
	}
	defer running.Close()
	for _, service := range running.Services() {
		slog.Info("listening", "service", service.Name(), "url", service.URL())
	}
	<-ctx.Done()
	return nil
}
