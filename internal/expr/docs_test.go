package expr

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestManualIsTrueAndNamesEveryFunction(t *testing.T) {
	file, err := os.ReadFile("../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	manual := strings.ReplaceAll(string(file), "\r\n", "\n")
	document := regexp.MustCompile("(?s)```json\n(.*?)```").FindStringSubmatch(manual)[1]
	examples := regexp.MustCompile(`(?m)^(\S.*?) +// (.*)$`).FindAllStringSubmatch(manual, -1)
	if len(examples) < 30 {
		t.Fatalf("found only %d examples", len(examples))
	}
	for _, example := range examples {
		source, want := example[1], example[2]
		got := strings.ReplaceAll(outcome(evalOn(t, source, JSON(document))), "\u00a0", " ")
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", source, got, want)
		}
	}
	for _, name := range functionNames() {
		if name != "-_" && !strings.Contains(manual, name+"(") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("%s is not in the manual", name)
		}
	}
}
