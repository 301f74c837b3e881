package writes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/portico-bff/portico/facade/compose"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/screen"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/internal/expr"
	"github.com/portico-bff/portico/internal/seal"
	"github.com/portico-bff/portico/upstreams"
)

const (
	maxKey         = 255
	maxCallbackURL = 2048
)

// Request is one call to a write endpoint.
type Request struct {
	Endpoint  *config.Endpoint
	Variables compose.Variables
	Caller    Caller
	// Body is within jobs.body. It must not change afterwards: a transport may read it after its call has ended.
	Body []byte
	// CurrentPage builds the page at the write's path. It is called only during Write.
	CurrentPage func() Page
	// Captured is what the endpoint's answer node reads of the request, or nil if it has none.
	Captured []byte
}

// write is a Request that has been checked.
type write struct {
	*Setup
	Request
	plan  plan.Plan
	items [][]byte
	// call and target are the first step of the first item.
	call   plan.Call
	target upstreams.Target

	owner owner
	// key is the Idempotency-Key as it was sent, or "".
	key      string
	callback string
	prefer   preference
	// requestDigest is a digest of all that a repeat must have in common with the first.
	requestDigest seal.Key
	// conditionsDigest covers the headers that requestDigest, as it is in stored keys, does not.
	conditionsDigest seal.Key
}

// Write answers a request. ctx lends its values to upstream calls.
func (u *Setup) Write(ctx context.Context, r Request) Response {
	response := u.write(ctx, r)
	if response.keyFreed {
		response = u.write(ctx, r)
	}
	u.service.metrics.answered(r.Endpoint.Name(), response)
	return response
}

func (u *Setup) write(ctx context.Context, r Request) Response {
	w := &write{Setup: u, Request: r, plan: u.plans[r.Endpoint], owner: r.Caller.owner(r.Endpoint.Credentials)}
	if err := w.read(); err != nil {
		return refusal(err)
	}
	switch {
	case u.service.outbox.full():
		return unavailable("Too many changes are waiting to be announced, so this write was not sent.")
	case w.namesPage():
		return w.sendIfCurrent(ctx)
	}
	return w.dispatch(ctx)
}

// dispatch sends the write, or stores it as jobs.
func (w *write) dispatch(ctx context.Context) Response {
	switch {
	case w.Endpoint.Send == nil || w.callback != "" || w.prefer.async && w.config.Asynchronous():
		return w.submit(ctx)
	case w.key != "":
		return w.sendOnce(ctx)
	}
	result := w.send(ctx)
	return result.announced(w.service.outbox.add(result.changes)())
}

func badRequest(format string, args ...any) error {
	return plan.Refusal{Status: http.StatusBadRequest, Detail: fmt.Sprintf(format, args...)}
}

func refusal(err error) Response {
	if refused, ok := errors.AsType[plan.Refusal](err); ok {
		return problem(refused.Status, refused.Detail)
	}
	return problem(http.StatusBadRequest, "The upstream's URL cannot be made: "+err.Error()+".")
}

// read checks everything that can be checked before anything is sent or stored.
func (w *write) read() (err error) {
	jobs := w.config.Jobs
	w.key, w.callback, w.prefer = w.Caller.header("Idempotency-Key"), w.Caller.header("Callback-Url"), parsePrefer(w.Caller.header("Prefer"))
	if key := w.bareKey(); w.key != "" && (key == "" || len(key) > maxKey || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' })) {
		return badRequest("An Idempotency-Key has 1 to %d printable ASCII characters; a UUID is best.", maxKey)
	}
	if w.callback != "" && (len(w.callback) > maxCallbackURL || !jobs.Allowed.Allows(w.callback)) {
		return badRequest("This Callback-Url is not one that may be called.")
	}
	if err := w.bind(); err != nil {
		return err
	}
	if w.key != "" {
		variables, _ := json.Marshal(w.plan.Variables) // strings cannot fail; keys are sorted
		w.requestDigest = seal.Digest(append([]string{string(variables), w.plan.Header["If-Match"], w.callback, string(w.Body)}, w.identifyingHeaders()...)...)
		w.conditionsDigest = seal.Digest(w.plan.Header["If-None-Match"], w.plan.Header["If-Unmodified-Since"], w.plan.Header["Content-Range"])
	}
	if w.items, err = w.plan.Items(w.Body, jobs.Items); err != nil {
		return err
	}
	return w.dryRun()
}

// identifyingHeaders lists the forwarded headers that are no credentials, with their values.
// Unless a token says who is calling, one of them may, so a repeat must have the same.
func (w *write) identifyingHeaders() (pairs []string) {
	if w.Caller.Subject != "" {
		return nil
	}
	var names []string
	for _, step := range w.plan.Steps {
		names = append(names, step.Forward...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if value := w.plan.Header[name]; value != "" && !slices.Contains(w.Endpoint.Credentials, name) {
			pairs = append(pairs, name, value)
		}
	}
	// So may a header that an expression reads.
	for _, input := range w.Endpoint.Operands {
		if input.Kind == screen.Header || input.Kind == screen.Credential {
			pairs = append(pairs, input.Name, w.Caller.header(input.Name))
		}
	}
	return pairs
}

// bareKey drops the quotes of a structured field, which most clients leave out.
func (w *write) bareKey() string {
	return strings.TrimSuffix(strings.TrimPrefix(w.key, `"`), `"`)
}

// bind gives the plan the request's variables and headers.
func (w *write) bind() error {
	e := w.Endpoint
	names := slices.Clone(e.Pattern.Names)
	for _, p := range e.Parameters {
		names = append(names, p.Name)
	}
	for _, claim := range e.Claims {
		names = append(names, config.ClaimPrefix+claim)
	}
	w.plan.Variables, w.plan.Header = map[string][]string{}, map[string]string{}
	for _, name := range names {
		if values, _ := w.Variables.Lookup(name); len(values) > 0 {
			w.plan.Variables[name] = values
		}
	}

	carried := slices.Concat(plan.BodyHeaders, plan.Preconditions)
	for _, step := range w.plan.Steps {
		carried = append(carried, step.Forward...)
	}
	for _, name := range carried {
		value := w.Caller.header(name)
		if !httpguts.ValidHeaderFieldValue(value) || !utf8.ValidString(value) {
			return badRequest("The %s header holds a control character, or is not UTF-8.", name)
		}
		if value != "" {
			w.plan.Header[name] = value
		}
	}
	w.plan.Bind(w.input)
	return nil
}

// input returns a parameter, a claim or a header as expressions see it.
func (w *write) input(in expr.Input) (value expr.Value) {
	switch in.Kind {
	case expr.Param:
		value, _ = w.Endpoint.Param(in.Name).Value(w.plan.Variables[in.Name]) // compose.Bind has checked its type
	case expr.Claim:
		value = expr.JSON(gjson.Get(w.Caller.Claims, gjson.Escape(in.Name)).Raw)
	default:
		if text := w.Caller.header(in.Name); text != "" {
			value = expr.Text(strings.ToValidUTF8(text, "\ufffd"))
		}
	}
	return value
}

// dryRun builds every step of every item, so that none starts that could not finish.
func (w *write) dryRun() error {
	for i, item := range w.items {
		for step := range w.plan.Steps {
			call, err := w.plan.Build(step, plan.Input{Body: item})
			var target upstreams.Target
			if err == nil {
				target, err = w.set.Named(w.plan.Steps[step].Upstream).Target(call.Reference)
			}
			if err != nil {
				refused := refusal(err)
				if w.plan.Each != "" {
					refused.Detail = fmt.Sprintf("Item %d: %s", i, refused.Detail)
				}
				return plan.Refusal{Status: refused.Status, Detail: refused.Detail}
			}
			if i == 0 && step == 0 {
				w.call, w.target = call, target
			}
		}
	}
	return nil
}

// keyDigest is unique to a purpose, the caller, the endpoint and the key.
func (w *write) keyDigest(purpose string) seal.Key {
	return seal.Digest(purpose, string(w.owner.Digest), w.Endpoint.Name(), w.bareKey())
}

// upstreamKey is the Idempotency-Key that a send passes on, or "". An upstream that
// is not told who is calling gets a key of that caller's own, or else it would
// replay one user's answer to another.
func (w *write) upstreamKey() string {
	e := w.Endpoint
	if w.key == "" || e.Auth == config.AuthNone || slices.Contains(e.Credentials, "Authorization") {
		return w.key
	}
	return short(w.keyDigest("upstream"))
}

// preference is what a Prefer header asks for (RFC 7240 §4.1 and §4.3).
type preference struct {
	async bool
	wait  time.Duration
}

func parsePrefer(header string) (p preference) {
	for part := range strings.SplitSeq(header, ",") {
		part, _, _ = strings.Cut(part, ";")
		name, value, _ := strings.Cut(part, "=")
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "respond-async":
			p.async = true
		case "wait":
			if seconds, err := strconv.ParseUint(strings.Trim(value, ` "`), 10, 16); err == nil {
				p.wait = time.Duration(seconds) * time.Second
			}
		}
	}
	return p
}
