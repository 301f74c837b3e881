package bus_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/portico-bff/portico/bus"
)

const (
	seven  = "https://shop.example/products/7"
	native = `{"topic":"products","type":"update","url":"` + seven + `","t":1798900000000}`
)

func cloud(members string) string {
	return `{"specversion":"1.0","id":"1","type":"com.example.product.updated",` + members + `}`
}

func with(members string) string { return `{"type":"update","url":"` + seven + `",` + members + `}` }

var (
	updated = bus.Event{Type: bus.Update, URL: seven}

	goodEvents = map[string]bus.Event{
		native: {Topic: "products", Type: bus.Update, URL: seven, T: 1798900000000},
		"\uFEFF{\r\n \"Type\": \"UPDATE\",\r\n \"URL\": \" " + seven + "\"\r\n}\r\n": updated,
		with(`"t":null,"topic":null,"data":null,"other":[1]`):                        updated,
		with(`"url":"https:\/\/shop.example\/products\/\u0037"`):                     updated,
		with(`"t":"1798900000000"`):                                                  {Type: bus.Update, URL: seven, T: 1798900000000},
		with(`"timestamp":1.7989e12`):                                                {Type: bus.Update, URL: seven, T: 1798900000000},
		with(`"data":{ "id": 9007199254740993 }`):                                    {Type: bus.Update, URL: seven, Data: []byte(`{"id":9007199254740993}`)},
		with(`"other":"\"` + strings.Repeat("[", 1000) + `"`):                        updated,
		with(`"url":"HTTP://Shop.Example:80/a%2fb?x=%20"`):                           {Type: bus.Update, URL: "HTTP://Shop.Example:80/a%2fb?x=%20"},

		cloud(`"source":"urn:shop","subject":"` + seven + `"`):                  updated,
		cloud(`"source":"https://shop.example/api","subject":"/products/7"`):    updated,
		cloud(`"source":"https://shop.example","subject":"products/7"`):         updated,
		cloud(`"source":"https://shop.example/products","subject":"7"`):         updated,
		cloud(`"source":"https://shop.example/products/","subject":"7"`):        updated,
		cloud(`"source":"/shop","subject":"7","data":{"url":"` + seven + `"}`):  updated,
		cloud(`"source":"https://shop.example/a%2Fb","subject":"c%2Fd"`):        {Type: bus.Update, URL: "https://shop.example/a%2Fb/c%2Fd"},
		cloud(`"subject":"` + seven + `","type":"shop.product.Deleted"`):        {Type: bus.Delete, URL: seven},
		cloud(`"subject":"` + seven + `","type":"product_created"`):             {Type: bus.Create, URL: seven},
		cloud(`"subject":"` + seven + `","type":"shop.product.undeleted"`):      updated,
		cloud(`"subject":"` + seven + `","time":"1970-01-01T01:00:01.5+01:00"`): {Type: bus.Update, URL: seven, T: 1500},
	}

	badEvents = map[string]string{
		"":                            "empty",
		"{\n\"type\": update}":        "line 2",
		native + "\n" + native:        "line 2",
		native[:30]:                   "not JSON",
		"\xff\xfe{\x00}\x00":          "UTF-8",
		`"update"`:                    "object",
		`{"url":"` + seven + `"}`:     `"type" is missing`,
		`{"type":"update"}`:           `"url" is missing`,
		with(`"type":"updated"`):      `"updated"`,
		with(`"type":1`):              `"type" must be a string`,
		with(`"url":7`):               `"url" must be a string`,
		with(`"topic":[]`):            `"topic" must be a string`,
		with(`"url":"/products/7"`):   "absolute",
		with(`"url":"ftp://a/7"`):     "absolute",
		with(`"url":"http://:80/7"`):  "absolute",
		with(`"url":"http://a/100%"`): "escape",
		with(`"url":"http://a/\n7"`):  "control",
		with(`"t":"yesterday"`):       "milliseconds",
		with(`"t":-1`):                "milliseconds",
		with(`"t":1e99`):              "milliseconds",

		with(`"url":"http://a/` + strings.Repeat("x", bus.MaxURL) + `"`): "limit",
		with(`"x":"` + strings.Repeat("x", bus.MaxEventBytes) + `"`):     "limit",
		strings.Repeat("[", bus.MaxEventBytes):                           "nests",
		cloud(`"source":"urn:shop","subject":"7"`):                       "data.url",
		cloud(`"source":"https://shop.example"`):                         "subject",
		cloud(`"subject":"` + seven + `","time":"today"`):                "RFC 3339",
		cloud(`"subject":"` + seven + `","type":null`):                   `"type"`,
	}
)

func expectInvalid(t *testing.T, input string, err error, cause string) {
	t.Helper()
	if !errors.Is(err, bus.ErrInvalid) || !strings.Contains(err.Error(), cause) {
		t.Errorf("%.100q: got %v, want an error that names %q", input, err, cause)
	}
}

func TestParseEvent(t *testing.T) {
	for text, want := range goodEvents {
		buffer := []byte(text)
		got, err := bus.ParseEvent(buffer)
		clear(buffer)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.200s: got %+v (%v), want %+v", text, got, err, want)
		}
	}
	for text, cause := range badEvents {
		_, err := bus.ParseEvent([]byte(text))
		expectInvalid(t, text, err, cause)
	}
}

func TestExtrasStopPublishingButNotReading(t *testing.T) {
	for text, cause := range map[string]string{
		with(`"data":{"x":"` + strings.Repeat("x", bus.MaxData) + `"}`): "limit",
		with(`"data":[1]`): "object",
		with(`"topic":"` + strings.Repeat("x", bus.MaxTopic+1) + `"`): "limit",
	} {
		e, err := bus.ParseEvent([]byte(text))
		if err != nil || e.URL != seven {
			t.Errorf("%.80s: got %q, %v", text, e.URL, err)
		}
		expectInvalid(t, text, e.Validate(), cause)
		_, err = bus.ParseEvents([]byte(text))
		expectInvalid(t, text, err, cause)
	}
}

func TestParseEvents(t *testing.T) {
	for text, want := range map[string]int{
		native: 1,
		" []":  0,
		"\uFEFF[" + native + ",\r\n" + cloud(`"subject":"`+seven+`"`) + "]": 2,
		"[" + strings.Repeat(native+",", bus.MaxBatch-1) + native + "]":     bus.MaxBatch,
	} {
		if events, err := bus.ParseEvents([]byte(text)); err != nil || len(events) != want {
			t.Errorf("%.80s: got %d events (%v), want %d", text, len(events), err, want)
		}
	}
	for text, cause := range map[string]string{
		"[" + native + ",null," + native + "]":                        "item 2",
		"[" + strings.Repeat(native+",", bus.MaxBatch) + native + "]": "at most",
	} {
		events, err := bus.ParseEvents([]byte(text))
		if expectInvalid(t, text, err, cause); events != nil {
			t.Errorf("%.80s: got events beside an error", text)
		}
	}
}

// Whatever is accepted must be fit to publish, and must read back the same.
func FuzzParseEvents(f *testing.F) {
	for text := range goodEvents {
		f.Add([]byte(text))
		f.Add([]byte("[" + text + "]"))
	}
	for text := range badEvents {
		f.Add([]byte(text[:min(len(text), 300)]))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		events, err := bus.ParseEvents(text)
		if err != nil && !errors.Is(err, bus.ErrInvalid) {
			t.Fatalf("%v does not wrap ErrInvalid", err)
		}
		for _, e := range events {
			written, err := e.JSON()
			if err := errors.Join(err, e.Validate()); err != nil {
				t.Fatal(err)
			}
			if again, err := bus.ParseEvent(written); err != nil || !reflect.DeepEqual(again, e) {
				t.Fatalf("%+v came back as %+v (%v)", e, again, err)
			}
		}
	})
}

func BenchmarkParseEvent(b *testing.B) {
	for name, text := range map[string]string{"native": native, "cloud": cloud(`"source":"https://shop.example/products","subject":"7"`)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for text := []byte(text); b.Loop(); {
				if _, err := bus.ParseEvent(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
