package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
)

const (
	mainFile = "include: [teams/*.yaml]\nupstreams:\n  shop: {url: \"http://127.0.0.1:1\"}\n"
	teamFile = "endpoints:\n  GET /a:\n    get: shop:/a\n"
)

// loadFiles loads portico.yaml from a folder with these files. Names and errors leave the folder out.
func loadFiles(t *testing.T, files map[string]string) (c *config.Config, problems string) {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "no [glob]*")
	for name, text := range files {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("write ", name)
		}
	}
	c, err := config.Load(filepath.Join(folder, "portico.yaml"))
	if err != nil {
		problems = filepath.ToSlash(strings.ReplaceAll(err.Error(), folder+string(filepath.Separator), ""))
	}
	return c, problems
}

func TestIncludedFilesAddToTheConfig(t *testing.T) {
	files := map[string]string{
		"portico.yaml":    strings.Replace(mainFile, "[teams/*.yaml]", "[teams/b.yaml, teams/*.yaml, '*.yaml']", 1) + "endpoints: {GET /own: {get: 'stock:/own', shape: Card}}",
		"teams/a.yaml":    "\ufeff" + strings.ReplaceAll(teamFile+"include: ../common/all.yml\n", "\n", "\r\n"),
		"teams/b.yaml":    "x-get: &get 'stock:/b'\nendpoints: {GET /b: {get: *get}}",
		"common/all.yml":  "shapes: {Card: {id: id}}\nupstreams: {stock: {url: 'http://127.0.0.1:2'}}\ninclude: ../portico.yaml",
		"teams/.#a.yaml":  "an editor's lock",
		"teams/notes.txt": "not YAML: [",
	}
	c, problems := loadFiles(t, files)
	if c == nil {
		t.Fatal(problems)
	}
	same(t, "the endpoints", strings.Join(c.Endpoints.Names(), ", "), "GET /own, GET /b, GET /a")
	same(t, "the upstreams", strings.Join(c.Upstreams.Names(), ", "), "shop, stock")
	same(t, "the files", len(c.Files()), 4)

	validate := schemaValidator(t)
	for _, name := range []string{"portico.yaml", "teams/b.yaml", "common/all.yml"} {
		if err := validate(files[name]); err != nil {
			t.Errorf("the editor's schema refuses %s: %v", name, err)
		}
	}
	if validate("shapes: {Card: {id: {att: id}}}") == nil {
		t.Error("the editor's schema passes a typo in an included file")
	}
}

func TestAProblemNamesItsOwnFileAndLine(t *testing.T) {
	const page = "endpoints:\n  GET /b:\n    get: shop:/b\n"
	const write = "endpoints:\n  POST /b:\n    send: POST shop:/b\n    request: "
	for text, want := range map[string]string{
		page + "    folow: x":                                    `teams/b.yaml:4: unknown key "folow"`,
		page + "\tfields: {}":                                    "teams/b.yaml:4: ",
		page + "    expr: nope":                                  "teams/b.yaml:4: nothing here is named nope",
		page + "    description: caf\xe9":                        "teams/b.yaml:4: this line is not UTF-8",
		page + "    description: ${UNSET_IN_TEST}":               "teams/b.yaml:4: the environment variable",
		page + "    operation: get_a":                            "teams/b.yaml:4: in a generated client, the operation get_a would have the same name as the one at teams/a.yaml:4",
		page + "    operation: 2 words":                          "teams/b.yaml:4: operation becomes",
		page + "    tag: a/b":                                    "teams/b.yaml:4: tag becomes",
		page + "    request: {type: object}":                     "teams/b.yaml:4: request is not for a GET",
		write + "{type: objekt}":                                 "teams/b.yaml:4: request is not a JSON Schema: at '/type'",
		write + "{name: string}":                                 "teams/b.yaml:4: request needs a type",
		write + "{type: array, items: {$ref: a.json}}":           "teams/b.yaml:4: request cannot hold $ref",
		"\n" + teamFile:                                          "teams/b.yaml:3: GET /a is also defined at teams/a.yaml:2",
		"endpoints: {get /a/: {get: 'shop:/a'}}":                 "teams/b.yaml:1: this matches the same requests as GET /a at teams/a.yaml:2",
		"upstreams: {shop: {url: 'http://a'}}":                   "teams/b.yaml:1: shop is also defined at portico.yaml:3",
		"shapes:\n  Card: {a: a}":                                "teams/b.yaml:2: Card is also defined at teams/a.yaml:5",
		"shapes:\n  card: {a: a}":                                "teams/b.yaml:2: in a generated client, the shape card",
		page + "listen: 127.0.0.1:1":                             "teams/b.yaml:4: an included file has only",
		"- a":                                                    "teams/b.yaml:1: an included file has only",
		"endpoints:":                                             "teams/b.yaml:1: endpoints takes names",
		"# to do":                                                "teams/b.yaml:1: the file is empty",
		"include:\n  - a.yaml\n  - c.yaml":                       "teams/b.yaml:3: include: ",
		"include: '*.yml'":                                       "teams/b.yaml:1: no file matches *.yml",
		"include: '**/*.yaml'":                                   "teams/b.yaml:1: \"**/*.yaml\" is not a glob",
		"include: .":                                             "teams is not a file",
		"upstreams:\n  b: {url: 'https://a', tls: {ca: ca.pem}}": "teams/b.yaml:2: ca: open teams/ca.pem",
	} {
		_, problems := loadFiles(t, map[string]string{
			"portico.yaml": mainFile, "teams/a.yaml": teamFile + "    operation: getA\nshapes: {Card: {id: id}}", "teams/b.yaml": text, "teams/c.yml.yaml": "x-none: 1",
		})
		if !strings.Contains(problems, want) {
			t.Errorf("%q gives\n%s\nwant\n%s", text, problems, want)
		}
	}
}
