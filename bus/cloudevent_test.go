package bus_test

import (
	"net/http"
	"testing"

	"github.com/portico-bff/portico/bus"
)

func TestABinaryCloudEventsHeadersMayOrMayNotBeEncoded(t *testing.T) {
	const want = "https://shop.example/products/a%2Fb"
	for _, attributes := range [][2]string{
		{"https://shop.example/products", "a%252Fb"}, // as the SDK for Python 2.2 writes it
		{"https://shop.example/products", "a%2Fb"},
		{"https%3A%2F%2Fshop.example%2Fproducts%2Fa%252Fb", ""},
	} {
		header := http.Header{"Ce-Specversion": {"1.0"}, "Ce-Type": {"product.deleted"}, "Ce-Source": {attributes[0]}, "Ce-Subject": {attributes[1]}}
		events, err := bus.ParseRequest(header, []byte("<product/>"))
		if err != nil || events[0].URL != want || events[0].Type != bus.Delete {
			t.Errorf("%q: got %+v, %v", attributes, events, err)
		}
	}
}

func TestTimesAsServicesWriteThem(t *testing.T) {
	for _, text := range []string{"1970-01-01T00:00:01.5Z", "1970-01-01T00:00:01.500", "1970-01-01 01:00:01.5+01", "1970-01-01t01:00:01.5+0100"} {
		for _, event := range []string{with(`"timestamp":"` + text + `"`), cloud(`"subject":"` + seven + `","time":"` + text + `"`)} {
			if e, err := bus.ParseEvent([]byte(event)); err != nil || e.T != 1500 {
				t.Errorf("%s: got %+v, %v", event, e, err)
			}
		}
	}
}
