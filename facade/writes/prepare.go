package writes

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/portico-bff/portico/facade/writes/ledger"
	"github.com/portico-bff/portico/facade/writes/plan"
	"github.com/portico-bff/portico/internal/seal"
	"github.com/portico-bff/portico/upstreams"
)

// nextStep is a job's position, which follows from its history alone.
func nextStep(history ledger.Job) (step int) {
	for _, a := range history.Attempts {
		if a.Outcome == ledger.Succeeded {
			step++
		}
	}
	return step
}

// prepared is a step that is ready to send, or else the reason why it is not.
type prepared struct {
	*Setup
	step    *plan.Step
	write   upstreams.Write
	input   plan.Input
	earlier []Response
	// failure is the result of the attempt if write has no target.
	failure result
}

// prepare builds the job's next step. It fails only if the job is no longer this replica's.
func (r *runner) prepare(todo *submission, history ledger.Job) (p prepared, ok bool) {
	in := plan.Input{Body: todo.items[r.index]}
	for _, a := range history.Attempts {
		var answer Response
		if a.Outcome != ledger.Succeeded {
			continue
		}
		if !r.untilReadable(r.held, func(ring seal.Ring) (err error) {
			answer, err = unpackResponse(ring, answerPlace(r.entry, r.index), a.Sealed)
			return err
		}) {
			return p, false
		}
		p.earlier = append(p.earlier, answer)
		in.Answers = append(in.Answers, plan.Answer{Status: answer.Status, Location: answer.Link, ETag: answer.Header["Etag"], Body: answer.Body})
	}
	index := nextStep(history)
	p.input = in
	p.Setup, p.step = r.current.Load(), &todo.Plan.Steps[index]
	upstream := p.upstreamOf(p.step)
	if upstream == nil {
		// Another replica's config, or this one's next, may have it.
		p.failure = result{Response: problem(http.StatusBadGateway, fmt.Sprintf("The upstream %s is not configured.", p.step.Upstream)), outcome: ledger.Unsent}
		return p, true
	}
	call, err := todo.Plan.Build(index, in)
	if err == nil {
		p.write.Target, err = upstream.Target(call.Reference)
	}
	if err != nil {
		p.failure = result{Response: refusal(err), outcome: ledger.Failed}
		return p, true
	}
	key := todo.Key
	if key == "" {
		key = short(seal.Digest("step", jobID(r.entry, r.head, r.index), strconv.Itoa(index)))
	}
	call.Header.Set("Idempotency-Key", key)
	// It is not marked repeatable: every try is to be an attempt in the history.
	p.write.Method, p.write.Header, p.write.Body, p.write.Timeout = p.step.Method, call.Header, call.Body, p.step.Timeout()
	return p, true
}

// resultTarget returns where the step whose answer is the result was sent, since links
// in that answer are relative to it. It has no Upstream if the config has lost that.
func (p *prepared) resultTarget(steps *plan.Plan) (target upstreams.Target) {
	call, err := steps.Build(steps.Result, p.input)
	if upstream := p.upstreamOf(&steps.Steps[steps.Result]); err == nil && upstream != nil {
		target, _ = upstream.Target(call.Reference) // it has been called
	}
	return target
}

// upstreamOf finds a step's upstream by name, or by address if it has been renamed.
// A job never calls an address that the config no longer has.
func (u *Setup) upstreamOf(step *plan.Step) *upstreams.Upstream {
	if named := u.set.Named(step.Upstream); named != nil {
		return named
	}
	all := u.set.All()
	if i := slices.IndexFunc(all, func(other *upstreams.Upstream) bool { return other.URL.String() == step.Base }); i >= 0 {
		return all[i]
	}
	return nil
}
