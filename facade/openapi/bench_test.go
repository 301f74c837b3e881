package openapi_test

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/portico-bff/portico/facade"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/openapi"
)

// Each includes reading the files. Four times the endpoints should take four times as long.
func BenchmarkManyEndpoints(b *testing.B) {
	for _, endpoints := range []int{1000, 4000} {
		path := writeTeams(b, endpoints)
		f, err := facade.New(load(b, path), facade.Options{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			b.Fatal(err)
		}
		for name, run := range map[string]func(){
			"check":   func() { load(b, path) },
			"openapi": func() { openapi.Document(load(b, path)) },
			"reload":  func() { err = f.Reload(func() (*config.Config, error) { return config.Load(path) }) },
		} {
			b.Run(fmt.Sprint(name, "/", endpoints), func(b *testing.B) {
				for b.Loop() {
					if run(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		if err := f.Close(); err != nil {
			b.Fatal(err)
		}
	}
}
