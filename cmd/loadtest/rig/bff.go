package rig

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/bojanz/currency"
	"github.com/gofiber/fiber/v2"
	"github.com/golang-jwt/jwt/v5"

	"github.com/portico-bff/portico/fixtures/identity"
	"github.com/portico-bff/portico/fixtures/shop"
)

// BFF serves PersonalPath as a team would by hand: decoded structs in maps, and encoding/json.
// Like Portico, it verifies a token once a minute and computes a product's fields once, when
// it is fetched. Unlike Portico, it makes no ETag, counts nothing and follows no events.
type BFF struct {
	Listen, JWKS     string
	Search, Accounts string

	keys       keyfunc.Keyfunc
	users      expiring[string]
	searches   expiring[searchResult]
	products   expiring[linkedCard]
	photos     expiring[*photo]
	favourites expiring[map[int]bool]
}

type searchResult struct {
	Total int
	Links struct{ Products []struct{ Href string } } `json:"_links"`
}

type photo struct {
	URL   string `json:"url"`
	Width int    `json:"width"`
}

type card struct {
	ID          int    `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Price       string `json:"price"`
	InStock     bool   `json:"in_stock"`
	Favourite   bool   `json:"favourite"`
	Photo       *photo `json:"photo"`
}

type linkedCard struct {
	card
	photoURL string
}

// Run serves until the process is killed.
func (b *BFF) Run() (err error) {
	if b.keys, err = keyfunc.NewDefault([]string{b.JWKS}); err != nil {
		return err
	}
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Get("/healthz", func(*fiber.Ctx) error { return nil })
	app.Get(PersonalPath, b.serve)
	return app.Listen(b.Listen)
}

func (b *BFF) serve(c *fiber.Ctx) error {
	now := time.Now()
	user, err := b.users.get(strings.TrimPrefix(c.Get(fiber.HeaderAuthorization), "Bearer "), now, b.verify)
	if err != nil {
		return fiber.ErrUnauthorized
	}
	favourites, err := b.favourites.get(user, now, b.fetchFavourites)
	if err != nil {
		return err
	}
	search, err := b.searches.get(c.Query("page"), now, b.fetchSearch)
	if err != nil {
		return err
	}
	items := make([]card, len(search.Links.Products))
	for i, link := range search.Links.Products {
		product, err := b.products.get(link.Href, now, fetchProduct)
		if err != nil {
			return err
		}
		items[i] = product.card
		items[i].Favourite = favourites[product.ID]
		if items[i].Photo, err = b.photos.get(product.photoURL, now, fetchPhoto); err != nil {
			return err
		}
	}
	c.Set(fiber.HeaderCacheControl, "private, no-cache")
	return c.JSON(struct {
		Total int    `json:"total"`
		Items []card `json:"items"`
	}{search.Total, items})
}

func (b *BFF) verify(token string) (string, time.Duration, error) {
	var claims jwt.RegisteredClaims
	if _, err := jwt.ParseWithClaims(token, &claims, b.keys.Keyfunc, jwt.WithIssuer(identity.Name), jwt.WithAudience(identity.Audience), jwt.WithExpirationRequired()); err != nil {
		return "", 0, err
	}
	return claims.Subject, min(time.Until(claims.ExpiresAt.Time), time.Minute), nil
}

func (b *BFF) fetchFavourites(user string) (map[int]bool, time.Duration, error) {
	list, err := fetchJSON[struct{ IDs []int }](b.Accounts + "/users/" + url.PathEscape(user) + "/favourites")
	set := make(map[int]bool, len(list.IDs))
	for _, id := range list.IDs {
		set[id] = true
	}
	return set, time.Hour, err
}

func (b *BFF) fetchSearch(page string) (searchResult, time.Duration, error) {
	result, err := fetchJSON[searchResult](b.Search + "/search?page=" + url.QueryEscape(page))
	return result, time.Minute, err
}

var prices = currency.NewFormatter(currency.NewLocale("en"))

func fetchProduct(url string) (linkedCard, time.Duration, error) {
	p, err := fetchJSON[shop.Product](url)
	if err != nil {
		return linkedCard{}, 0, err
	}
	price, err := currency.NewAmount(strconv.FormatFloat(p.Price, 'f', -1, 64), p.Currency)
	return linkedCard{card{ID: p.ID, Name: p.Name, Description: p.Description, Price: prices.Format(price), InStock: p.Stock > 0}, p.Links.Photo.Href}, time.Hour, err
}

func fetchPhoto(url string) (*photo, time.Duration, error) {
	found, err := fetchJSON[*photo](url)
	return found, time.Hour, err
}

func fetchJSON[T any](url string) (value T, err error) {
	answer, err := Get(url)
	if err == nil {
		err = json.Unmarshal(answer.Body, &value)
	}
	return value, err
}

// expiring is a map whose values are loaded when they are absent or too old.
type expiring[T any] struct {
	mu      sync.RWMutex
	entries map[string]timed[T]
}

type timed[T any] struct {
	value T
	until time.Time
}

func (m *expiring[T]) get(key string, now time.Time, load func(key string) (T, time.Duration, error)) (T, error) {
	m.mu.RLock()
	entry, ok := m.entries[key]
	m.mu.RUnlock()
	if ok && now.Before(entry.until) {
		return entry.value, nil
	}
	key = strings.Clone(key) // it may be in Fiber's buffer
	value, lifetime, err := load(key)
	if err != nil {
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[string]timed[T]{}
	}
	m.entries[key] = timed[T]{value, now.Add(lifetime)}
	return value, nil
}
