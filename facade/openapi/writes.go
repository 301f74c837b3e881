package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/portico-bff/portico/facade/apitype"
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/facade/jsonschema"
	"github.com/portico-bff/portico/internal/problem"
)

const anyType = "*/*"

// orAnything is content that is usually JSON.
func orAnything(mediaType string, s schema) content {
	return append(only(mediaType, s), only(anyType, schema{})...)
}

// requestBody is any object, unless the endpoint says more. Portico passes on whatever it is sent.
func (b *builder) requestBody(e endpoint, description string) *body {
	if e.Request == nil {
		return &body{Description: description, Required: e.Each != "", Content: orAnything(jsonType, anyObject)}
	}
	stated := gjson.ParseBytes(e.Request)
	if mediaType := stated.Get("contentMediaType").Str; mediaType != "" || stated.Get("format").Str == "binary" {
		file := schema{Type: text.Type, Format: "binary"}
		return &body{Description: description, Required: true, Content: only(cmp.Or(mediaType, "application/octet-stream"), file)}
	}
	// Endpoints that share a schema, as by an anchor, share its class.
	name := cmp.Or(apitype.Camel(stated.Get("title").Str), apitype.Camel(e.id)+"Request")
	named := b.define(class{request: string(e.Request)}, name, func() schema { return schema{Verbatim: json.RawMessage(e.Request)} })
	return &body{Description: description, Required: true, Content: only(jsonType, named)}
}

func (b *builder) write(e endpoint) operation {
	op, jobs := b.begin(e), b.config.Jobs
	key := header("Idempotency-Key", fmt.Sprintf("Makes the write safe to repeat for %v: a repeat gets the first answer.", jobs.Keep))
	key.Schema = &schema{Type: text.Type, Pattern: "^[ -~]{1,255}$"}
	op.Parameters = append(op.Parameters, key,
		header("If-Match", "The write happens only if the resource, or the page at this path, still has this ETag."),
		header("If-None-Match", "With `*`, the write happens only if the resource does not exist yet."),
		header("If-Unmodified-Since", "The write happens only if the resource has not changed since then."))
	if jobs.Pattern != nil {
		op.Parameters = append(op.Parameters, header("Prefer", "RFC 7240. `respond-async` asks for a job in place of the result, and `wait=N` waits up to N seconds for the result."))
	}
	if len(jobs.Callbacks) > 0 {
		op.Parameters = append(op.Parameters, header("Callback-Url", "Where to post the job when it ends; the operator lists the URLs allowed. It implies `respond-async`."))
		op.Callbacks = map[string]map[string]map[string]operation{"jobEnded": {"{$request.header.Callback-Url}": {"post": b.callback()}}}
	}

	limit := "At most " + humanize.IBytes(uint64(jobs.Body)) + "."
	if e.Each == "" {
		op.Body = b.requestBody(e, "What the service takes. "+limit)
		b.addResults(&op, e)
	} else {
		op.Body = b.requestBody(e, fmt.Sprintf("Each element of the array at `%s` starts a job, up to %d. %s", e.Each, jobs.Items, limit))
		b.addBulkResults(&op)
	}
	b.addWriteProblems(&op)

	var forwarded []config.HeaderName
	for _, step := range e.Sequence {
		forwarded = append(forwarded, step.Forward...)
	}
	b.addCaller(&op, e.Endpoint, forwarded)
	return op
}

// writeHeaders may come with any answer to a write.
func (b *builder) writeHeaders() jsonschema.Map[parameter] {
	return b.headers("Idempotent-Replayed", "Portico-Job", "Portico-Omitted", "Portico-Outcome", "Set-Cookie")
}

func (b *builder) addResults(op *operation, e endpoint) {
	if b.config.Jobs.Pattern != nil {
		op.Responses.Add("202", b.shared("WriteAccepted", response{
			Description: "The write goes on as a job, and Location is the job's url. Any other 202 is the service's own, passed on as it is.",
			Headers:     append(b.headers("Location", "Retry-After", "Preference-Applied", "Cache-Control"), b.writeHeaders()...),
			Content:     orAnything(jsonType, schema{AnyOf: []schema{b.job(), {Description: "The service's own answer."}}}),
		}))
	}
	result := response{
		Description: "The service's answer, as it is.",
		Content:     orAnything(jsonType, schema{}),
		Headers: append(b.headers("ETag", "Last-Modified", "Location", "Content-Location", "Content-Encoding", "Retry-After", "Cache-Control"),
			b.writeHeaders()...),
	}
	passedOn := b.shared("WriteResult", result)
	success := passedOn
	if e.Root != nil {
		success = response{Description: "The result. It has no body if the service sent none, or if Portico-Omitted says so.", Headers: result.Headers, Content: only(jsonType, b.value(e.gives).Saying(""))}
	}
	// Generators take the lowest status that is listed by number for the result, and 202 is a job.
	op.Responses.Add("200", success)
	op.Responses.Add("2XX", success)
	op.Responses.Add("3XX", passedOn)
}

func (b *builder) addBulkResults(op *operation) {
	jobs := only(jsonType, b.named("Jobs", object(member{"jobs", jsonschema.ArrayOf(b.job()).Saying("One for each element, in order."), always})))
	headers := b.headers("Retry-After", "Preference-Applied", "Idempotent-Replayed", "Cache-Control")
	op.Responses.Add("200", response{Description: "Every job has ended.", Headers: headers, Content: jobs})
	op.Responses.Add("202", response{Description: "Some jobs go on; read each at its url.", Headers: headers, Content: jobs})
}

var writeProblems = []struct {
	status int
	cause  string
}{
	{http.StatusBadRequest, "A parameter, a header or the body is malformed."},
	{http.StatusUnauthorized, problemCauses[http.StatusUnauthorized]},
	{http.StatusForbidden, "The token lacks a scope, or the endpoint's rule does not allow the request."},
	{http.StatusConflict, "The first request with this Idempotency-Key is still running, after a wait of some seconds."},
	{http.StatusPreconditionFailed, "If-Match, If-None-Match or If-Unmodified-Since does not hold."},
	{http.StatusRequestEntityTooLarge, "The body is too large."},
	{http.StatusUnprocessableEntity, "This Idempotency-Key was used for another request."},
	{http.StatusTooManyRequests, "The caller has sent too many requests, or has too many keys and jobs."},
	{http.StatusBadGateway, "The service failed."},
	{http.StatusServiceUnavailable, "The write was not sent, unless Portico-Outcome is `unknown`."},
	{http.StatusGatewayTimeout, "The service took too long."},
}

// addWriteProblems allows any body with a 4xx, since a service's own is passed on.
func (b *builder) addWriteProblems(op *operation) {
	refusal := func(status int, cause string) response {
		r := b.problem(status, cause)
		r.Headers = append(r.Headers, b.writeHeaders()...)
		if status >= http.StatusInternalServerError {
			return r
		}
		lenient := problemDocument.Saying("RFC 9457, from Portico or from the service.")
		lenient.Required, lenient.Properties = nil, slices.Clone(lenient.Properties)
		*lenient.Properties.Get("type") = text
		r.Content = orAnything(problem.ContentType, b.named("WriteProblem", lenient))
		return r
	}
	for _, p := range writeProblems {
		if p.status < http.StatusInternalServerError {
			p.cause += " A service's own answer with this status is passed on."
		}
		op.Responses.Add(strconv.Itoa(p.status), b.shared("Write"+apitype.Camel(http.StatusText(p.status)), refusal(p.status, p.cause)))
	}
	refused := refusal(0, "The service's refusal, as it is.")
	refused.Headers = append(refused.Headers, b.headers("Allow")...)
	op.Responses.Add("4XX", b.shared("WriteRefused", refused))
	b.addDefault(op)
}

const jobDescription = "The state of a write that was answered 202. Only its caller can read it."

func (b *builder) readJob() operation {
	op := operation{ID: b.operationNames.unique("getJob"), Summary: "GET " + b.config.Jobs.Pattern.String(), Description: jobDescription}
	op.Parameters = pathParameters(b.config.Jobs.Pattern, func(string) config.Param { return config.Param{} })
	op.Responses.Add("200", response{
		Description: "The job. Retry-After is set until it has ended.",
		Headers:     b.headers("Retry-After", "Cache-Control"), Content: only(jsonType, b.job()),
	})
	b.addProblems(&op, http.StatusUnauthorized, http.StatusNotFound, http.StatusServiceUnavailable)

	// A job is read with the credentials that it was started with.
	var credentials []config.HeaderName
	for _, e := range b.config.Endpoints {
		for _, name := range e.Value.Credentials {
			credentials = append(credentials, config.HeaderName(name))
		}
	}
	b.addCallerHeaders(&op, jobAuth(b.config), credentials)
	return op
}

func jobAuth(c *config.Config) config.AuthMode {
	if c.Auth == nil {
		return config.AuthNone
	}
	return config.AuthOptional
}

func (b *builder) job() schema {
	attempt := b.named("JobAttempt", object(
		member{"step", text, always},
		member{"started_at", timestamp, always},
		member{"finished_at", timestamp, sometimes},
		member{"outcome", oneOf("running", "succeeded", "failed", "unsent", "unknown"), always},
		member{"status", integer, sometimes},
		member{"detail", text, sometimes},
	))
	result := b.named("JobResult", object(
		member{"status", integer, always},
		member{"headers", jsonschema.MapOf(text), sometimes},
		member{"body", schema{Description: "The answer's body, if it is JSON, as the endpoint would have given it."}, sometimes},
		member{"body_base64", text.Saying("The answer's body, if it is not JSON."), sometimes},
		member{"detail", text, sometimes},
	))
	return b.named("Job", object(
		member{"id", text, always},
		member{"url", text, always},
		member{"endpoint", text, always},
		member{"state", oneOf("queued", "running", "succeeded", "failed", "unknown").Saying("`unknown` means that the write may have happened."), always},
		member{"created_at", timestamp, always},
		member{"expires_at", timestamp, always},
		member{"finished_at", timestamp, sometimes},
		member{"attempts", jsonschema.ArrayOf(attempt), always},
		member{"result", result, sometimes},
		member{"callback", oneOf("pending", "delivered", "gone"), sometimes},
	))
}

func (b *builder) callback() operation {
	op := operation{Summary: "The job has ended", Description: "Signed as the Standard Webhooks specification says, and sent until it is accepted."}
	for _, p := range []parameter{
		header("webhook-id", "The same for each attempt at one callback."),
		header("webhook-timestamp", "When this attempt was sent, in seconds since 1970."),
		header("webhook-signature", "One signature for each key, separated by spaces."),
	} {
		p.Required = true
		op.Parameters = append(op.Parameters, p)
	}
	op.Body = &body{Required: true, Content: only(jsonType, b.named("JobEnded", object(
		member{"type", oneOf("job.succeeded", "job.failed", "job.unknown"), always},
		member{"timestamp", timestamp, always},
		member{"data", b.job(), always},
	)))}
	op.Responses.Add("2XX", response{Description: "Accepted."})
	return op
}
