package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/portico-bff/portico/facade/recording"
)

type testCommand struct {
	configFlag
	Dir    string   `arg:"" help:"The folder of recordings."`
	URLs   []string `arg:"" optional:"" name:"url" help:"With --record, the pages, such as /v1/search?q=oak."`
	Record bool     `help:"Build these pages against the live services, and save them." xor:"mode"`
	Update bool     `help:"Accept the pages that differ." xor:"mode"`
	Header []string `short:"H" sep:"none" help:"With --record, a header of the client's, as 'Name: value'."`
	Name   string   `help:"With --record and one page, the name of its file."`
}

func (testCommand) Help() string {
	return "A replay calls no service. It fails on a page that differs, a path that matches nothing in any recording, " +
		"or a value that contradicts its type. No credential is saved.\n\n" +
		"\tportico test --config portico.yaml recordings --record '/v1/search?q=oak'\n" +
		"\tportico test --config portico.yaml recordings --record -H \"Authorization: Bearer $TOKEN\" /v1/home\n" +
		"\tportico test --config portico.yaml recordings"
}

func (t testCommand) Run() error {
	switch {
	case t.Record && len(t.URLs) == 0:
		return errors.New("--record needs a folder and then the pages, as in: portico test recordings --record '/v1/search?q=oak'")
	case t.Name != "" && len(t.URLs) > 1:
		return errors.New("--name is for one page; record each by itself")
	case t.Record:
		return t.record()
	case len(t.URLs) > 0 || len(t.Header) > 0 || t.Name != "":
		return errors.New("pages, --header and --name go with --record; a replay takes only the folder")
	}
	suite, err := recording.Open(t.Config, t.Dir)
	if err != nil {
		return err
	}
	report, err := suite.Verify(t.Update)
	for _, file := range report.Updated {
		fmt.Println("updated", file)
	}
	for _, failure := range report.Failures {
		fmt.Printf("%s\n\n", failure)
	}
	pages := english.Plural(report.Pages, "recording", "")
	switch {
	case err != nil:
		return err
	case len(report.Failures) > 0:
		return fmt.Errorf("%s in %s", english.Plural(len(report.Failures), "failure", ""), pages)
	case report.Untested > 0:
		fmt.Printf("%s passed; there is none for %s\n", pages, english.Plural(report.Untested, "GET endpoint", ""))
	default:
		fmt.Println(pages, "passed")
	}
	return nil
}

func (t testCommand) record() error {
	header, err := parseHeaders(t.Header)
	if err != nil {
		return err
	}
	for _, link := range t.URLs {
		r, err := recording.Record(t.Config, t.Dir, link, header)
		if err != nil {
			return fmt.Errorf("record %s: %w", link, err)
		}
		if t.Name != "" {
			r.File = filepath.Join(t.Dir, strings.TrimSuffix(t.Name, ".json")+".json")
		}
		if err := r.Save(); err != nil {
			return err
		}
		fmt.Printf("recorded %s: status %d, %s\n", r.File, r.Status, english.Plural(len(r.Calls), "call", ""))
	}
	return nil
}
