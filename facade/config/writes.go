package config

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/uri"
)

const (
	maxSteps   = 20
	maxRetries = 100
)

// Write is the part of an endpoint that changes something.
type Write struct {
	Send    *Send        `yaml:"send" doc:"pass the write on, as METHOD upstream:/template"`
	Steps   []Step       `yaml:"steps" doc:"a sequence of writes, in place of send"`
	Each    Path         `yaml:"each" doc:"the path to an array in the request's body; the steps run as one job for each element"`
	Result  string       `yaml:"result" doc:"the step whose answer is the result; the last unless set"`
	Forward []HeaderName `yaml:"forward" doc:"the client headers that the write carries, besides those that its upstream always receives"`

	// Sequence is Steps, or Send as the one step of a job.
	Sequence []Step
	// SendTimeout bounds a Send that the client waits for.
	SendTimeout time.Duration
	// Credentials names the forwarded headers that prove who a caller is, in order.
	Credentials []string
}

// Step is one write of a sequence.
type Step struct {
	written
	Name    string             `yaml:"name" doc:"what later steps and the job's history call it; step1, step2 and so on unless set"`
	Send    *Send              `yaml:"send" required:"true" doc:"the write, as METHOD upstream:/template"`
	Vars    Ordered[StepField] `yaml:"vars" doc:"template variables, such as {upload: steps.upload.body.id}"`
	Body    StepField          `yaml:"body" doc:"the value to send; the first step sends the request's body unless body or fields is set"`
	Fields  Ordered[StepField] `yaml:"fields" doc:"the members of a JSON object to send"`
	Forward []HeaderName       `yaml:"forward" doc:"client headers for this step, in place of the endpoint's forward"`
	Timeout Duration           `yaml:"timeout" doc:"the time for one attempt, in place of jobs.timeout"`
	Retries int                `yaml:"retries" doc:"further attempts, in place of jobs.retries"`

	// Repeatable is set if the write may be sent again when its outcome is unknown.
	Repeatable bool
}

func (s *Step) fromScalar(text string) error {
	s.Send = &Send{}
	return s.Send.UnmarshalText([]byte(text))
}

// StepField is a value in a step. Written as a source alone, it sets Copy.
type StepField struct {
	Copy   Source
	Expr   *Expr              `yaml:"expr" doc:"an expression over params, claims, header(), body and steps"`
	Fields Ordered[StepField] `yaml:"fields" doc:"the members of a nested object"`
}

func (f *StepField) fromScalar(text string) error { return f.Copy.UnmarshalText([]byte(text)) }

// Source names a value that a step can use.
type Source string

// RequestBody is the request's body, or the job's element of it.
const RequestBody Source = "body"

// StepsName is what an expression calls the answers of the earlier steps.
const StepsName = "steps"

var (
	stepReference = regexp.MustCompile(`(?:^|[^\w.'"])steps\.(\w+)`)
	stepName      = regexp.MustCompile(`^[\w-]{1,64}$`)
	sourceSyntax  = regexp.MustCompile(`^(body(\..+)?|(params|claims)\..+|steps\.[\w-]+\.(body(\..+)?|status|location|etag)|!(true|false|null|-?\d+(\.\d+)?|"[^"\\]*(\\["\\nt][^"\\]*)*"))$`)
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Source) UnmarshalText(text []byte) error {
	if !sourceSyntax.Match(text) {
		return fmt.Errorf(`%q must be body, body.PATH, params.NAME, claims.NAME, steps.NAME.body.PATH, steps.NAME.status, .location or .etag, or a constant such as '!"text"'`, text)
	}
	*s = Source(text)
	return new(Path).UnmarshalText(text)
}

// Send is written as METHOD upstream:/template.
type Send struct {
	Method string
	Place  Place
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Send) UnmarshalText(text []byte) error {
	words := strings.Fields(string(text))
	if len(words) != 2 || choose(&s.Method, []byte(words[0]), http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete) != nil {
		return fmt.Errorf("%q must be POST, PUT, PATCH or DELETE and a place, such as PUT products:/products/{id}", text)
	}
	return s.Place.UnmarshalText([]byte(words[1]))
}

func (e *Endpoint) checkWrite(k *checker) {
	e.refuseKeys(k, Node{}, "a write", "description")
	k.writeForwardable(e.written, e.Forward)
	k.needsPublishing(e.line(""), "a write")
	switch {
	case (e.Send == nil) == (len(e.Steps) == 0):
		k.add(e.line(""), "a %s endpoint needs either send, such as send: %s products:/products/{id}, or steps", e.Method, e.Method)
		return
	case e.Send != nil && (e.Each != "" || e.Result != ""):
		k.add(e.line("send"), "each and result go with steps; write steps: [{send: ...}]")
	case len(e.Steps) > maxSteps:
		k.add(e.line("steps"), "a sequence has at most %d steps", maxSteps)
	}
	e.Sequence = e.Steps
	if e.Send != nil {
		e.Sequence = []Step{{Name: "send", Send: e.Send}}
		if u := k.config.Upstreams.Get(e.Send.Place.Upstream); u != nil && !e.has("timeout") {
			e.SendTimeout = u.Timeout.Duration
		}
		e.SendTimeout = cmp.Or(e.SendTimeout, e.Timeout.Duration)
		e.Timeout.Duration = max(e.Timeout.Duration, e.SendTimeout) // which shutdown waits for
	}
	for i := range e.Sequence {
		e.Sequence[i].check(k, e, e.Sequence[:i])
	}
	slices.Sort(e.Credentials)
	e.Credentials = slices.Compact(e.Credentials)
	e.Result = cmp.Or(e.Result, e.Sequence[len(e.Sequence)-1].Name)
	if !hasStep(e.Sequence, e.Result) {
		k.add(e.line("result"), "no step is named %s", e.Result)
	}
}

func hasStep(steps []Step, name string) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.Name == name })
}

// A write carries these without being told to, or they are addressed to Portico.
var ownWriteHeaders = []HeaderName{"Callback-Url", "Content-Encoding", "Content-Type", "Idempotency-Key"}

func (k *checker) writeForwardable(section written, names []HeaderName) {
	k.forwardable(section, names)
	for _, name := range names {
		if slices.Contains(ownWriteHeaders, name) {
			k.add(section.line("forward"), "Portico handles %s itself; remove it from forward", name)
		}
	}
}

func (s *Step) check(k *checker, e *Endpoint, earlier []Step) {
	line := e.line("send")
	if s.source != nil {
		line = s.line("send")
	}
	s.Name = cmp.Or(s.Name, "step"+strconv.Itoa(len(earlier)+1))
	if !stepName.MatchString(s.Name) || hasStep(earlier, s.Name) {
		k.add(s.line("name"), "each step needs a name of its own, of letters, digits, - and _")
	}
	k.knownUpstream(line, s.Send.Place)
	for _, v := range s.Send.Place.Template.Variables {
		switch source := s.Vars.Get(v.Name); {
		case source != nil && source.Fields != nil:
			k.add(s.line("vars"), "an object cannot fill {%s}; write a source or {expr: ...}", v.Name)
		case source != nil:
			source.check(k, e, s.line("vars"), earlier, v.InPath)
		case strings.HasPrefix(v.Name, "steps.") || strings.HasPrefix(v.Name, "body."):
			k.add(line, "{%s} would be read from the query; write {name} and add vars: {name: %s}", v.Name, v.Name)
		default:
			e.use(k, line, v.Name, v.InPath)
		}
	}
	for _, named := range s.Vars {
		if !slices.ContainsFunc(s.Send.Place.Template.Variables, func(v uri.Variable) bool { return v.Name == named.Name }) {
			k.add(named.Line, "send has no {%s}; use it or remove it", named.Name)
		}
	}
	switch {
	case s.has("body") && s.has("fields"):
		k.add(s.line("fields"), "a step has body or fields; remove one")
	case len(earlier) == 0 && !s.has("body") && !s.has("fields"):
		s.Body.Copy = RequestBody
	}
	if s.has("body") {
		s.Body.check(k, e, s.line("body"), earlier, false)
	}
	checkStepFields(k, e, s.Fields, earlier)
	s.complete(k, e)
}

// complete fills in what the step takes from its endpoint, its upstream and the jobs section.
func (s *Step) complete(k *checker, e *Endpoint) {
	jobs := k.config.jobSettings(k)
	k.positive(s.written, map[string]int64{"timeout": int64(s.Timeout.Duration)})
	s.Timeout.Duration = cmp.Or(s.Timeout.Duration, max(jobs.Timeout.Duration, e.SendTimeout))
	if !s.has("retries") {
		s.Retries = jobs.Retries
	} else if s.Retries > maxRetries {
		k.add(s.line("retries"), "retries may be at most %d", maxRetries)
	}
	if k.writeForwardable(s.written, s.Forward); !s.has("forward") {
		s.Forward = e.Forward
	}
	u := k.config.Upstreams.Get(s.Send.Place.Upstream)
	if u == nil {
		return
	}
	if u.OAuth2 != nil && slices.Contains(s.Forward, "Authorization") {
		k.add(e.line("forward"), "the oauth2 of %s sets the Authorization header; remove it from forward, or give the step a forward of its own", s.Send.Place.Upstream)
	}
	s.Forward = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Forward, u.Forward))))
	s.Forward = slices.DeleteFunc(s.Forward, func(name HeaderName) bool { return slices.Contains(ownWriteHeaders, name) })
	s.Repeatable = u.Idempotent || s.Send.Method == http.MethodPut || s.Send.Method == http.MethodDelete
	for _, name := range s.Forward {
		if looksLikeCredential(string(name)) || slices.Contains(u.Credentials, name) {
			e.Credentials = append(e.Credentials, string(name))
		}
	}
}

func checkStepFields(k *checker, e *Endpoint, fields Ordered[StepField], earlier []Step) {
	for _, field := range fields {
		field.Value.check(k, e, field.Line, earlier, false)
	}
}

func (f *StepField) check(k *checker, e *Endpoint, line int, earlier []Step, required bool) {
	if f.Copy == "" && (f.Expr == nil) == (f.Fields == nil) {
		k.add(line, "write a source such as body.id, or {expr: ...}, or {fields: ...}")
	}
	f.Copy.check(k, e, line, earlier, required)
	checkStepFields(k, e, f.Fields, earlier)
	if f.Expr == nil || f.Expr.Program == nil {
		return
	}
	if err := (expr.Scope{Request: true, Names: []string{string(RequestBody), StepsName}}).Check(f.Expr.Program); err != nil {
		k.add(line, "%v", err)
		return
	}
	for _, input := range f.Expr.Inputs() {
		if input.Kind != expr.Name {
			e.operand(k, line, input)
		}
	}
	for _, match := range stepReference.FindAllStringSubmatch(f.Expr.String(), -1) {
		Source(StepsName+"."+match[1]).check(k, e, line, earlier, false)
	}
}

func (s Source) check(k *checker, e *Endpoint, line int, earlier []Step, required bool) {
	switch root, rest, _ := strings.Cut(string(s), "."); root {
	case "params":
		e.use(k, line, rest, required)
	case "claims":
		e.use(k, line, string(s), required)
	case "steps":
		if name, _, _ := strings.Cut(rest, "."); !hasStep(earlier, name) {
			k.add(line, "no step before this one is named %s", name)
		}
	}
}
