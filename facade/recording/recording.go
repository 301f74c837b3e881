// Package recording tests a config without its services. A recording is one request,
// what the upstreams answered for it, and the page that came of that.
package recording

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/pretty"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	version     = 1
	maxFileSize = 256 << 20
)

// Recording is one file.
type Recording struct {
	Version int     `json:"version"`
	Request Request `json:"request"`
	// Upstreams are where the services were, so that the links in their answers still lead to them.
	Upstreams map[string]string `json:"upstreams,omitempty"`
	// Secrets names the environment variables whose values have been taken out.
	Secrets []string `json:"secrets,omitempty"`
	Calls   []Call   `json:"calls"`
	Status  int      `json:"status"`
	// Page is nil unless Status is 200.
	Page json.RawMessage `json:"page,omitempty"`

	// File is where it is kept.
	File string `json:"-"`
	// user is the subject of the token that it was recorded with. It is not saved.
	user string
}

// Request is what a client sent.
type Request struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	// Claims stand in for a verified token.
	Claims json.RawMessage `json:"claims,omitempty"`
}

// Call is one read of an upstream.
type Call struct {
	Upstream string `json:"upstream"`
	// Path is below the upstream's base path, and has the query.
	Path string `json:"path"`
	// Body is set for a read by POST.
	Body json.RawMessage `json:"body,omitempty"`

	Status int `json:"status"`
	// Link and Location are the only headers that go into a page.
	Link     string          `json:"link,omitempty"`
	Location string          `json:"location,omitempty"`
	Answer   json.RawMessage `json:"answer,omitempty"`
	NotJSON  bool            `json:"not_json,omitempty"`
}

// String is equal for calls that ask the same.
func (c *Call) String() string {
	return strings.TrimSpace(c.Upstream + ":" + c.Path + " " + canonical(c.Body))
}

// canonical is equal for JSON texts that differ only in spaces, escapes and the order of members.
func canonical(text []byte) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return string(text)
	}
	return string(pretty.Ugly(marshal(value)))
}

// marshal leaves & and < as they are, which URLs are full of.
func marshal[T any](value T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Errorf("write %T as JSON: %w", value, err)) // all raw parts have been checked
	}
	return bytes.TrimSpace(text.Bytes())
}

// indent gives each value a line, so that a change to one shows alone in a diff.
func indent(text []byte) []byte { return pretty.PrettyOptions(text, &pretty.Options{Indent: "  "}) }

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// fileName is the same for the same request on every system, and different for another.
// user tells apart two tokens whose recorded claims are alike.
func (r Request) fileName(user string) string {
	words := notInName.ReplaceAllString(strings.ToLower(r.URL), "-")
	digest := sha256.Sum256(append(marshal(r), user...))
	return fmt.Sprintf("%s-%x.json", cmp.Or(strings.Trim(words[:min(len(words), 60)], "-"), "index"), digest[:4])
}

// Save writes the file whole or not at all.
func (r *Recording) Save() error {
	folder, name := filepath.Split(r.File)
	partial := filepath.Join(folder, "."+name)
	err := os.MkdirAll(filepath.Dir(r.File), 0o777)
	if err == nil {
		err = os.WriteFile(partial, indent(marshal(r)), 0o666)
	}
	if err == nil {
		err = os.Rename(partial, r.File)
	}
	if err != nil {
		return fmt.Errorf("save the recording: %w", err)
	}
	return nil
}

// ReadAll returns the recordings in a folder and those below it. Having none is an error.
func ReadAll(folder string) (all []*Recording, err error) {
	var problems []error
	// The separator has a link to a folder followed.
	err = filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("read the recordings: %w", err)
		case entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !strings.EqualFold(filepath.Ext(path), ".json"):
			return nil
		}
		r, err := read(path)
		all, problems = append(all, r), append(problems, err)
		return nil
	})
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("%s has no recordings; make one with: portico test %[1]s --record URL", folder)
	}
	return all, errors.Join(append(problems, err)...)
}

func read(path string) (*Recording, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %s", path, humanize.IBytes(maxFileSize))
	}
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source) // bad bytes become U+FFFD
	at := func(offset int) string { return fmt.Sprintf("%s:%d", path, 1+bytes.Count(text[:offset], []byte("\n"))) }
	if bad := bytes.Index(text, []byte("\ufffd")); bad >= 0 && !bytes.Contains(source, []byte("\ufffd")) {
		return nil, fmt.Errorf("%s: this line is not UTF-8; save the file as UTF-8", at(bad))
	}

	var head struct{ Version int }
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &head)); ok {
		return nil, fmt.Errorf("%s: this is not JSON: %w", at(int(syntax.Offset)), syntax)
	}
	r, decoder := &Recording{File: path}, json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	switch {
	case head.Version > version:
		return nil, fmt.Errorf("%s was recorded by a later Portico; use that one", path)
	case head.Version != version:
		return nil, fmt.Errorf(`%s is not a recording, which has "version": %d; keep other JSON files out of this folder`, path, version)
	}
	if err = decoder.Decode(r); err == nil {
		err = r.check()
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s: %s cannot be a JSON %s", at(int(wrong.Offset)), wrong.Field, wrong.Value)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "json: "))
	}
	return r, nil
}

// check finds what an edit by hand can leave wrong.
func (r *Recording) check() error {
	switch {
	case !strings.HasPrefix(r.Request.URL, "/"):
		return errors.New("request.url must be a path, such as /v1/search?q=oak")
	case r.Request.Claims != nil && r.Request.Claims[0] != '{':
		return errors.New("request.claims must be an object")
	case http.StatusText(r.Status) == "":
		return errors.New("status must be the page's HTTP status, such as 200")
	}
	seen := map[string]bool{}
	for _, call := range r.Calls {
		switch {
		case call.Upstream == "" || call.Status < 200 || call.Status > 599:
			return fmt.Errorf("the call %s needs an upstream and an HTTP status", &call)
		case seen[call.String()]:
			return fmt.Errorf("the call %s is listed twice; remove one", &call)
		}
		seen[call.String()] = true
	}
	return nil
}
