package bus_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
)

func ExamplePublisher() {
	ctx := context.Background()
	publisher := bus.NewKafkaPublisher(cluster.Options{Brokers: []string{"127.0.0.1:9092"}}, "changes")
	defer publisher.Close()

	if err := publisher.Updated(ctx, "products", "https://products.example.com/products/7"); err != nil {
		log.Print(err)
	}
}

func ExampleNewHTTPPublisher() {
	publisher := bus.NewHTTPPublisher(bus.HTTPOptions{URL: "https://bus.example.com", Token: os.Getenv("BUS_TOKEN")})
	defer publisher.Close()
}

func ExamplePublisher_Middleware() {
	mux, publisher := http.NewServeMux(), bus.NewHTTPPublisher(bus.HTTPOptions{URL: "https://bus.example.com"})

	announce, err := publisher.Middleware(bus.MiddlewareOptions{Topic: "products", BaseURL: "https://products.example.com"})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(":9002", announce(mux)))
}

func ExampleReceiver() {
	mux := http.NewServeMux()
	reindexAll := func(context.Context) error { return nil }
	reindex := func(context.Context, []bus.Event) error { return nil }

	mux.Handle("/hooks", bus.Receiver(os.Getenv("HOOK_UUID"), func(ctx context.Context, batch bus.Batch) error {
		if batch.Gap {
			return reindexAll(ctx)
		}
		return reindex(ctx, batch.Events) // an error brings the batch again
	}))
}

func TestTheManualsGoSnippetsAreTheseExamples(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(string(text)), " ")
	}
	examples := read("example_test.go")
	snippets := regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(read("../docs/bus.md"), -1)
	if len(snippets) == 0 {
		t.Fatal("docs/bus.md has no Go")
	}
	for _, snippet := range snippets {
		if !strings.Contains(examples, snippet[1]) {
			t.Errorf("no example has: %s", snippet[1])
		}
	}
}
