package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/portico-bff/portico/fixtures/process"
)

func TestTheImagesBinaryHoldsNoFakeBrokerOrTokenIssuer(t *testing.T) {
	dockerfile := must[[]byte](t)(os.ReadFile("../../Dockerfile"))
	tags := regexp.MustCompile(`go build .*-tags (\S+) .*\./cmd/portico`).FindSubmatch(dockerfile)
	if tags == nil {
		t.Fatal("the Dockerfile builds ./cmd/portico without tags")
	}
	flag := "-tags=" + string(tags[1])
	for linked := range strings.FieldsSeq(string(must[[]byte](t)(exec.Command("go", "list", flag, "-deps", ".").Output()))) {
		if strings.Contains(linked, "/portico/fixtures/") || strings.Contains(linked, "/kfake") {
			t.Errorf("the image's binary links %s", linked)
		}
	}
	help := string(must[[]byte](t)(exec.Command(must[string](t)(process.Build("portico", flag)), "--help").Output()))
	if strings.Contains(help, "demo") || !strings.Contains(help, "serve") {
		t.Errorf("its help is:\n%s", help)
	}
}
