package config_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/portico-bff/portico/facade/config"
)

func TestTheCommittedSchemaIsCurrent(t *testing.T) {
	committed, err := os.ReadFile("../../docs/portico.schema.json")
	if err != nil || !bytes.Equal(bytes.ReplaceAll(committed, []byte("\r"), nil), config.Schema()) {
		t.Errorf("from the repository's root, run: go run ./cmd/portico schema > docs/portico.schema.json (%v)", err)
	}
}

// schemaValidator returns a check of YAML text. Compiling holds the schema to its metaschema.
func schemaValidator(t *testing.T) func(source string) error {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(config.Schema()))
	must(err)
	compiler := jsonschema.NewCompiler()
	must(compiler.AddResource("urn:portico:config", document))
	schema, err := compiler.Compile("urn:portico:config")
	must(err)
	return func(source string) error {
		text, err := yaml.YAMLToJSON([]byte(source))
		must(err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		must(err)
		return schema.Validate(value)
	}
}

func TestTheSchemaAcceptsTheExampleConfigs(t *testing.T) {
	validate := schemaValidator(t)
	paths, err := filepath.Glob("../../fixtures/*/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no example was found: %v", err)
	}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err == nil {
			err = validate(string(source))
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTheSchemaAgreesWithParse(t *testing.T) {
	// Each case fills the slot that its prefix names.
	const frame = "TOP\nupstreams:\n  shop:\n    url: http://127.0.0.1:1\n    UPSTREAM\n" +
		"endpoints:\n  GET /a:\n    get: shop:/a\n    PAGE\n  ENDPOINT\n"
	accepted := []string{
		"TOP x-shared: &shared {anything: [1]}", "TOP cache: {size: 0}", "TOP cache: {size: 1.5 gb}", "TOP admin: {token: 12345}",
		"TOP listen: ${UNSET:-127.0.0.1:80}", "TOP listen: '[::1]:80'", "TOP rate_limit: {rate: 0.5}", "TOP rate_limit:\n  rate: ${UNSET:-5}",
		"TOP notifications: {kafka: {brokers: 'kafka:9092', topics: changes, tls: true}}",
		"TOP notifications: {kafka: {brokers: ['kafka:9092'], topics: [a, {name: b, url: 'http://a/{id}', vars: {id: id}}]}}",
		"UPSTREAM notified: Yes", "UPSTREAM notified: ${UNSET:-true}", "UPSTREAM audit: 0", "UPSTREAM max_age: 1H 30m",
		"UPSTREAM concurrency: '8'", "UPSTREAM concurrency: ${UNSET:-8}", "UPSTREAM forward: Accept-Language",
		"UPSTREAM evicts: {/a: /b, /c: ['shop:/d']}", "UPSTREAM headers: {X-Version: 2}",
		"PAGE auth: NONE", "PAGE fields: {a: a, first: 0, b: {at: b, type: String, fields: {c: c}}}", "PAGE params: {page: {default: 1}}",
		"ENDPOINT put /b: {send: 'put shop:/b', description: Words., timeout: 1s}", "ENDPOINT POST /b: {steps: 'POST shop:/b'}",
		`ENDPOINT POST /b: {steps: [{send: 'POST shop:/b', fields: {a: body.a, b: {fields: {c: '!"text"'}}}}]}`,
	}
	refused := []string{
		"TOP listn: 127.0.0.1:80", "TOP listen: 8080", "TOP cache: {size: big}", "TOP cache: 1GB", "TOP cache:", "TOP auth: {jwks: 'https://a/keys'}",
		"TOP notifications: {kafka: {brokers: kafka, topics: a}}", "TOP notifications: {kafka: {brokers: 'k:1', topics: [{url: 'http://a/'}]}}",
		"UPSTREAM notified: maybe", "UPSTREAM timeout: 5", "UPSTREAM timeout: soon", "UPSTREAM concurrency: -1", "UPSTREAM concurrency: 1.5",
		"UPSTREAM aliases: [products.example.com]", "UPSTREAM forward: {a: b}",
		"PAGE auth: sometimes", "PAGE send: PUT shop:/a", "PAGE fields: [a, b]", "PAGE fields: {a: {fields: {b: {folow: c}}}}",
		"PAGE fields: {a: {at: a, type: text}}", "PAGE fields: {a: {get: 'http//a'}}",
		"ENDPOINT /b: {get: 'shop:/b'}", "ENDPOINT GET /b: shop:/b", "ENDPOINT PUT /b: {send: 'shop:/b'}",
		"ENDPOINT PUT /b: {send: 'PUT shop:/b', fields: {a: a}}", "ENDPOINT PUT /b: {steps: [{send: 'PUT shop:/b', body: request}]}",
	}
	validate := schemaValidator(t)
	for good, cases := range map[bool][]string{true: accepted, false: refused} {
		for _, c := range cases {
			slot, text, _ := strings.Cut(c, " ")
			source := strings.NewReplacer(slot, text, "TOP", "", "UPSTREAM", "", "PAGE", "", "ENDPOINT", "").Replace(frame)
			_, parseErr := config.Parse("test.yaml", []byte(source), func(string) (string, bool) { return "", false })
			if schemaErr := validate(source); (parseErr == nil) != good || (schemaErr == nil) != good {
				t.Errorf("%s should be valid: %t\nParse: %v\nthe schema: %v", c, good, parseErr, schemaErr)
			}
		}
	}
	if validate("listen: 127.0.0.1:80") == nil {
		t.Error("a file with neither endpoints nor a bus passes")
	}
}
