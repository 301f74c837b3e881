package rig

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/portico-bff/portico/fixtures/shop"
)

// Pages is how many distinct search pages the shop has.
const Pages = shop.ProductCount / shop.PageSize

// CallsPerPage is how many documents go into one: the search, its products and their photos.
const CallsPerPage = 1 + 2*shop.PageSize

// PagePath is the path of search page i, counting from 0, on every server.
func PagePath(i int) string { return "/v1/search?page=" + strconv.Itoa(i+1) }

var client = &http.Client{
	Timeout:   30 * time.Second,
	Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
}

// Answer is a 200, with its body as it was sent.
type Answer struct {
	Header http.Header
	Body   []byte
}

// Get fetches a URL with these header lines, each as "Name: value". Any status but 200 is an error.
func Get(url string, headers ...string) (Answer, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return Answer{}, err
	}
	if request.Header, err = ParseHeaders(headers); err != nil {
		return Answer{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300s", url, response.Status, body)
	}
	return Answer{Header: response.Header, Body: body}, err
}

// ParseHeaders reads header lines, each as "Name: value".
func ParseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, fmt.Errorf("header %d has no colon: write it as 'Name: value'", i+1)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}
