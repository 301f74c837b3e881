package writes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portico-bff/portico/facade/config"
)

func TestAMistakenConfigIsToldHowToFixIt(t *testing.T) {
	steps := func(list string) string { return "POST /w: {steps: [" + list + "]}" }
	for _, c := range []struct{ sections, endpoint, says string }{
		{withKafka, twoSteps, `add jobs: {secret: "${JOBS_SECRET}"}`},
		{"jobs: {secret: short}\n", order, "at least 32 characters"},
		{"jobs: {callbacks: ['https://a.example']}\n", order, "callbacks need a secret"},
		{"jobs: {callback_secret: whsec_c2hvcnQ=}\n", order, "must be whsec_"},
		{"jobs: {body: 1GiB}\n", order, "at most 32MiB"},
		{"jobs: {memory: 1MiB}\n", order, "eight times"},
		{"jobs: {keep: 0s}\n", order, "at least 1s"},
		{withKafka + "jobs: {topic: changes}\n", order, "cannot carry notifications"},
		{"jobs: {path: '/a/{b}'}\n", twoSteps, "without variables"},
		{"", twoSteps + "\n  GET /jobs/{n}: {get: 'api:/j'}", "jobs are read at this path"},
		{"", "POST /w: {description: nothing}", "needs either send"},
		{"", "POST /w: {send: 'POST api:/a', steps: ['POST api:/a']}", "needs either send"},
		{"", "POST /w: {send: 'POST api:/a', each: items}", "go with steps"},
		{"", "POST /w: {send: 'POST api:/a', forward: [idempotency-key]}", "handles Idempotency-Key itself"},
		{"", "POST /w: {result: c, steps: ['POST api:/a']}", "no step is named c"},
		{"", steps("'POST nowhere:/a'"), "nowhere"},
		{"", steps("{name: a, send: 'POST api:/a'}, {name: a, send: 'POST api:/b'}"), "a name of its own"},
		{"", steps("{name: a, send: 'POST api:/a/{x}', vars: {x: steps.a.body.id}}"), "no step before this one is named a"},
		{"", steps("'POST api:/a', {send: 'POST api:/a/{x}', vars: {x: steps.step1.id}}"), "steps.NAME.body.PATH"},
		{"", steps("'POST api:/a/{body.id}'"), "would be read from the query"},
		{"", steps("{send: 'POST api:/a', vars: {x: body.x}}"), "send has no {x}"},
		{"", steps("{send: 'POST api:/a', body: body, fields: {a: body.a}}"), "body or fields"},
		{"", steps("{send: 'POST api:/a', fields: {user: claims.sub}}"), "needs a verified token"},
	} {
		_, err := config.Parse("test.yaml", []byte(apiConfig(c.sections, "", c.endpoint)), func(name string) (string, bool) {
			return map[string]string{"API": "http://127.0.0.1:1", "KAFKA_BROKER": "127.0.0.1:2"}[name], true
		})
		if !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s%s: got %v, want %q", c.sections, c.endpoint, err, c.says)
		}
	}
}
