package writes_test

import (
	"testing"

	"github.com/portico-bff/portico/fixtures/poll"
)

func TestACallbackThatAnswers410IsGivenUp(t *testing.T) {
	s := newStage(t)
	p := s.start(apiConfig(withKafka+withSecret, "", order))
	s.api.script("/hooks", reply(503, ""), reply(410, ""))
	job := p.submit("/orders", "{}", "Callback-Url: "+s.api.URL+"/hooks")
	poll.Eventually(t, "the callback is given up", func() bool { return p.Get(job).At("callback").Str == "gone" })
	p.awaitMetric("portico_callbacks_pending 0")
	s.api.expect("/hooks", 2)
}
