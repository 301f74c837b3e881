package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/tidwall/pretty"

	"github.com/portico-bff/portico/facade"
	"github.com/portico-bff/portico/facade/admin"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/internal/problem"
)

type explainCommand struct {
	URL    string   `arg:"" help:"The page, such as /v1/search?q=oak."`
	Config string   `short:"c" help:"Work from this file alone, calling its upstreams, in place of asking a running façade." placeholder:"FILE"`
	Header []string `short:"H" sep:"none" help:"A header of the client's, as 'Name: value'."`
	JSON   bool     `help:"Print JSON."`
	Page   bool     `help:"Print the page too." default:"true" negatable:""`
	adminFlags
}

func (explainCommand) Help() string {
	return "It shows each fetch with its outcome, age and time, why it was not kept, and the paths that matched nothing.\n\n" +
		"\tportico explain '/v1/search?q=oak'\n" +
		"\tportico explain --config portico.yaml -H \"Authorization: Bearer $TOKEN\" /v1/home"
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, fmt.Errorf("write a header as 'Name: value'")
		}
		header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}

func (e explainCommand) Run() error {
	header, err := parseHeaders(e.Header)
	if err != nil {
		return err
	}
	explain := e.remotely
	if e.Config != "" {
		explain = e.locally
	}
	explained, err := explain(header)
	if err != nil {
		return err
	}
	if !e.Page {
		explained.Body = nil
	}
	if e.JSON {
		err = json.NewEncoder(os.Stdout).Encode(explained)
	} else {
		_, err = fmt.Printf("%s%s", pretty.Pretty([]byte(explained.Body)), explained.Text())
	}
	if err == nil && explained.Problem != "" {
		err = fmt.Errorf("there is no page: %d %s", explained.Status, http.StatusText(explained.Status))
	}
	return err
}

func (e explainCommand) locally(header http.Header) (admin.Explained, error) {
	c, err := config.Load(e.Config)
	if err != nil {
		return admin.Explained{}, err
	}
	f, err := facade.New(c, facade.Options{Logger: slog.Default(), Version: version()})
	if err != nil {
		return admin.Explained{}, err
	}
	defer f.Close()
	explanation, err := f.Explain(e.URL, header)
	if err != nil {
		return admin.Explained{}, err
	}
	return admin.Explained{Explanation: explanation, Body: explanation.Page}, nil
}

func (e explainCommand) remotely(header http.Header) (explained admin.Explained, err error) {
	request, err := http.NewRequest(http.MethodGet, e.url("/explain?page=true&url="+url.QueryEscape(e.URL)), nil)
	if err != nil {
		return explained, err
	}
	for name, values := range header {
		request.Header[admin.ExplainHeaderPrefix+name] = values
	}
	request.Header.Set("Authorization", "Bearer "+e.Token)
	response, err := (&http.Client{Timeout: 6 * callTimeout}).Do(request)
	if err != nil {
		return explained, fmt.Errorf("no façade answers at %s; start one, set --admin, or work from a file with --config", e.Admin)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return explained, err
	}
	if response.StatusCode != http.StatusOK {
		var refusal problem.Document
		_ = json.Unmarshal(body, &refusal) // the status alone will do
		return explained, fmt.Errorf("the admin port answered %s. %s", response.Status, refusal.Detail)
	}
	if json.Unmarshal(body, &explained) != nil || explained.Explanation == nil {
		return explained, fmt.Errorf("%s is not a façade's admin port", e.Admin)
	}
	return explained, nil
}
