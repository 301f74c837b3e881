package facade_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/fixtures/configs"
	"github.com/portico-bff/portico/fixtures/poll"
	"github.com/portico-bff/portico/fixtures/scene"
	"github.com/portico-bff/portico/fixtures/shop"
)

func TestInTheShopAChangeEvictsNoMoreThanItMust(t *testing.T) {
	kafka, err := broker.Start(broker.Options{Topics: []string{"changes"}, Partitions: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	publisher := bus.NewKafkaPublisher(cluster.Options{Brokers: kafka.Addrs()}, "changes")
	defer publisher.Close()
	services, err := shop.Start(shop.Options{Publisher: publisher})
	if err != nil {
		t.Fatal(err)
	}
	defer services.Close()
	// A lease that lapses on a busy machine would cost calls too.
	config := strings.Replace(string(configs.Shop), "\nnotifications:\n", "\nnotifications:\n  max_lag: 8s\n", 1)
	p := scene.Start(t, config, scene.Env{
		"KAFKA_BROKER": kafka.Addrs()[0], "SEARCH_URL": services.Search.URL(), "PRODUCTS_URL": services.Products.URL(), "PHOTOS_URL": services.Photos.URL(),
	})
	p.AwaitLease()
	token, err := services.Issuer.Token("ada")
	if err != nil {
		t.Fatal(err)
	}
	search := func() scene.Answer { return p.Get("/v1/search?q=oak&page=3").Is(200) }
	home := func() scene.Answer { return p.Get("/v1/home", "Authorization: Bearer "+token).Is(200) }
	poll.Eventually(t, "both pages are kept", func() bool { return search().Hit() && home().Hit() })
	callsAfter := func(events uint64, change func()) []string {
		applied := p.Status().Events.Applied
		change()
		poll.Eventually(t, "the events are applied", func() bool { return p.Status().Events.Applied >= applied+events })
		services.Reset()
		search()
		home()
		return append(services.Products.Requests(), services.Photos.Requests()...)
	}

	for page, id := range map[string]string{"search": search().At("items.0.id").Raw, "cart's batch": home().At("cart.items.0.product.id").Raw} {
		calls := callsAfter(1, func() {
			p.Do(t.Context(), "PUT", services.Products.URL()+"/products/"+id, `{"name": "Renamed for the `+page+`"}`, asJSON).Is(200)
		})
		if len(calls) != 1 || !strings.Contains(search().Body+home().Body, "Renamed for the "+page) {
			t.Errorf("a change to a product of the %s took the calls %q", page, calls)
		}
	}
	calls := callsAfter(20, func() {
		for id := range 20 {
			if err := publisher.Created(t.Context(), "products", fmt.Sprint(services.Products.URL(), "/products/", 20_000+id)); err != nil {
				t.Fatal(err)
			}
		}
	})
	if len(calls) != 0 {
		t.Errorf("new products cost the others the calls %q", calls)
	}
}
