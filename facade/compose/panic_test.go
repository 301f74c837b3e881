package compose_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
)

func TestAPanicInABuildFailsThatRequestAlone(t *testing.T) {
	yaml := overAPI("",
		`GET /sound: {get: 'api:/d'}`,
		`GET /projecting: {get: 'api:/d', expr: this.n}`,
		`GET /waiting: {get: 'api:/d', fields: {slow: {get: 'api:/slow'}, a: {get: 'api:/d', expr: this.n}}}`,
		`GET /rendering/{k}: {expr: params.k}`)
	origin, portico := front(t, documents{"/d": `{"n": 1}`, "/slow": `1`}, yaml)
	err := portico.Reload(func() (*config.Config, error) {
		c, err := config.Parse("test", []byte(yaml), func(string) (string, bool) { return origin.URL, true })
		if err != nil {
			return nil, err
		}
		c.Listen, c.Admin.Listen = "127.0.0.1:0", "127.0.0.1:0"
		// No config compiles to this, so it stands for a fault in Portico.
		for i := range c.Endpoints {
			for n := range c.Endpoints[i].Value.Root.All() {
				if n.Expr != nil && n.Expr.Rest != nil {
					n.Expr.Rest.Operands[0].Index = 99
				} else if n.Expr != nil {
					n.Expr.Parts = nil
				}
			}
		}
		return c, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	// The first meets it on the goroutine that waited for /d, and the second on its own, with /slow on its way.
	defer origin.Hold("/slow").Release()
	for _, url := range []string{"/projecting", "/waiting", "/rendering/1"} {
		portico.Get(url).Is(http.StatusInternalServerError).Says("its log has the cause")
		portico.Get("/sound").Shows(`{"n":1}`)
	}
	portico.AwaitWaiting(0)
	if logged := strings.Count(portico.Log(), "index out of range"); logged != 3 {
		t.Errorf("%d panics were logged, want 3", logged)
	}
}
