package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/portico-bff/portico/facade/auth"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
)

// guard lets only the operator in. Without a token that means making sure
// that a web page open on the same machine cannot drive the port.
func guard(c *fiber.Ctx, token string) error {
	c.Set(fiber.HeaderCacheControl, "no-store")
	c.Set(fiber.HeaderXContentTypeOptions, "nosniff")
	// Fiber's Hostname would believe X-Forwarded-Host.
	host := string(c.Request().Host())
	refuse := func(status int, detail string) error { return &problem.Error{Status: status, Detail: detail} }

	switch {
	case fromAnotherSite(c, host):
		return refuse(http.StatusForbidden, "The admin port does not answer pages of another origin.")
	case token == "" && !config.LoopbackHost((&url.URL{Host: host}).Hostname()):
		return refuse(http.StatusForbidden, "Without admin.token, the Host header must be a loopback address.")
	// A binary CloudEvent may have any type. Its own header makes a browser ask first, as JSON does.
	case token == "" && c.Method() == http.MethodPost && !isJSON(c.Get(fiber.HeaderContentType)) && c.Get("Ce-Specversion") == "":
		return refuse(http.StatusUnsupportedMediaType, "Send Content-Type: application/json.")
	case token == "" || c.Path() == "/healthz" || c.Path() == "/readyz":
	case !sameSecret(presentedToken(c.Get(fiber.HeaderAuthorization)), token):
		challenge := `Basic realm="Portico: the admin token is the user name"`
		if c.XHR() {
			challenge = "Bearer" // Basic would hold the console's request behind the browser's dialog
		}
		return &problem.Error{Status: http.StatusUnauthorized, Detail: "Send admin.token as a Bearer token or as the Basic user name.", Challenge: challenge}
	}
	return c.Next()
}

// fromAnotherSite matters with a token too, since browsers remember Basic
// credentials. Following a link to the console is fine.
func fromAnotherSite(c *fiber.Ctx, host string) bool {
	if origin := c.Get(fiber.HeaderOrigin); origin != "" {
		u, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(u.Host, host)
	}
	return strings.HasSuffix(c.Get("Sec-Fetch-Site"), "-site") && c.Path() != "/"
}

func isJSON(contentType string) bool {
	mediaType, _, err := mime.ParseMediaType(contentType)
	return err == nil && (mediaType == fiber.MIMEApplicationJSON || strings.HasPrefix(mediaType, "application/cloudevents"))
}

func presentedToken(authorization string) string {
	if token, ok := auth.Bearer(authorization); ok {
		return token
	}
	user, _, _ := (&http.Request{Header: http.Header{"Authorization": {authorization}}}).BasicAuth()
	return user
}

// sameSecret compares digests, so that not even the length shows in the time taken.
func sameSecret(a, b string) bool {
	digestA, digestB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(digestA[:], digestB[:]) == 1
}
