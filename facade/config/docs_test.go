package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
)

func readManual(t *testing.T, pattern string) (text string) {
	t.Helper()
	pages, _ := filepath.Glob("../../docs/" + pattern) // the pattern is well formed
	for _, page := range pages {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		text += strings.ReplaceAll(string(content), "\r\n", "\n")
	}
	return text
}

// allKeys returns the keys of a type's sections and of those below them.
func allKeys(section reflect.Type, seen map[reflect.Type]bool) (keys []reflect.StructField) {
	for section.Kind() == reflect.Pointer || section.Kind() == reflect.Slice {
		section = section.Elem()
	}
	if section.Kind() != reflect.Struct || seen[section] {
		return nil
	}
	seen[section] = true
	if value, named := section.FieldByName("Value"); named {
		return allKeys(value.Type, seen)
	}
	for _, key := range config.Keys(section) {
		keys = append(append(keys, key), allKeys(key.Type, seen)...)
	}
	return keys
}

func TestTheManualHasEveryKeyAndDefault(t *testing.T) {
	manual := readManual(t, "*.md")
	keys := allKeys(reflect.TypeFor[config.Config](), map[reflect.Type]bool{})
	if len(keys) < 100 {
		t.Fatalf("only %d keys were found", len(keys))
	}
	for _, key := range keys {
		name, value := key.Tag.Get("yaml"), key.Tag.Get("default")
		if !regexp.MustCompile("`([a-z_]+\\.)*" + name + "[`:.].*" + regexp.QuoteMeta(value)).MatchString(manual) {
			t.Errorf("no line under docs/ has `%s` with its default %q", name, value)
		}
	}
}

func TestTheReferenceHasValidExamples(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readManual(t, "configuration.md")+readManual(t, "screens.md"), -1)
	if len(examples) == 0 {
		t.Fatal("no example was found")
	}
	for _, example := range examples {
		text := example[1]
		if strings.HasPrefix(text, "GET ") {
			text = atTop(indent(text, 2))
		} else if !strings.HasPrefix(text, "upstreams:") {
			text = inField(text)
		}
		if _, err := parseWith(text, nil); err != nil {
			t.Errorf("%s\n%v", text, err)
		}
	}
}
