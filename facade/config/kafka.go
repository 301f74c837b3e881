package config

import (
	"cmp"
	"errors"
	"strings"

	"github.com/portico-bff/portico/internal/expr"
	topicmapping "github.com/portico-bff/portico/internal/mapping"
)

// Notifications say where changes are announced.
type Notifications struct {
	written
	MaxLag Duration `yaml:"max_lag" default:"2s" doc:"the longest that a notified change can go unseen"`
	Kafka  *Kafka   `yaml:"kafka" doc:"the cluster; leave out for one replica fed by POST /events alone"`
}

// Kafka is a cluster and its topics.
type Kafka struct {
	written
	Brokers []Address  `yaml:"brokers" required:"true" doc:"some of its brokers, such as [127.0.0.1:9092]"`
	Topics  []Topic    `yaml:"topics" required:"true" doc:"the topics to read, such as [changes]; Portico publishes to the first that has no url, heartbeat or upstreams"`
	TLS     *ClientTLS `yaml:"tls" doc:"true, or a private authority or a client certificate"`
	SASL    *SASL      `yaml:"sasl" doc:"how to sign in"`

	SchemaRegistry *SchemaRegistry `yaml:"schema_registry" doc:"where the schemas of Avro records are, such as http://127.0.0.1:8085"`
}

// SchemaRegistry is a URL alone, or with an account.
type SchemaRegistry struct {
	written
	URL      BaseURL    `yaml:"url" required:"true" doc:"its address, such as http://127.0.0.1:8085"`
	User     string     `yaml:"user" doc:"the user name or API key, for Basic authentication"`
	Password string     `yaml:"password" doc:"the password, such as ${REGISTRY_PASSWORD}"`
	TLS      *ClientTLS `yaml:"tls" doc:"a private authority or a client certificate"`
}

func (r *SchemaRegistry) fromScalar(text string) error { return r.URL.UnmarshalText([]byte(text)) }

func (r *SchemaRegistry) check(k *checker) {
	if r == nil {
		return
	}
	if r.Password != "" && r.User == "" {
		k.add(r.line("password"), "password needs user beside it")
	}
	r.TLS.load(k)
}

// Topic is a name alone, or with a way to turn its records into events.
type Topic struct {
	written
	Name string          `yaml:"name" required:"true" doc:"the topic's name"`
	URL  string          `yaml:"url" doc:"the URL that a record is about, such as https://products.example.com/products/{id}"`
	Vars Ordered[string] `yaml:"vars" doc:"for each variable in url, a path in the record, or several joined by ||"`
	Type string          `yaml:"type" doc:"the path to what happened, such as op; every record is an update unless set"`

	When      string   `yaml:"when" doc:"a condition on the record's value, such as this.kind == 'product'; other records are ignored"`
	Heartbeat Duration `yaml:"heartbeat" doc:"the longest that it may be silent before the upstreams that depend on it lose their lease"`
	Upstreams []string `yaml:"upstreams" doc:"for a topic with no url, the only upstreams that depend on it; all unless set"`

	// Mapping is URL, Vars and Type, compiled. It is nil without URL.
	Mapping *topicmapping.Mapping
	// Condition is When, compiled. It is nil without When.
	Condition *expr.Program
}

func (t *Topic) fromScalar(text string) error {
	if t.Name = text; text == "" {
		return errors.New("a topic needs a name")
	}
	return nil
}

// PublishTopic returns the first topic that carries Portico's own events, or "".
func (f *Kafka) PublishTopic() string {
	for _, topic := range f.Topics {
		// Portico's own events can be about any upstream, and must not pass for a producer's heartbeat.
		if topic.URL == "" && topic.Heartbeat.Duration == 0 && len(topic.Upstreams) == 0 && !strings.HasPrefix(topic.Name, topicmapping.HeartbeatPrefix) {
			return topic.Name
		}
	}
	return ""
}

func (n *Notifications) check(k *checker) {
	if n.has("max_lag") && n.MaxLag.Milliseconds() < 10 {
		k.add(n.line("max_lag"), "max_lag must be at least 10ms, and well above a round trip to Kafka")
	}
	f := n.Kafka
	if f == nil {
		return
	}
	if len(f.Brokers) == 0 || len(f.Topics) == 0 {
		k.add(f.line(""), "kafka needs at least one broker and one topic")
	}
	f.TLS.load(k)
	f.SASL.check(k)
	f.SchemaRegistry.check(k)
	for i := range f.Topics {
		f.Topics[i].check(k)
	}
}

func (t *Topic) check(k *checker) {
	k.topicName(t.line("name"), t.Name)
	var err error
	if t.has("when") {
		if t.Condition, err = topicmapping.CompileCondition(t.When); err != nil {
			k.add(t.line("when"), "when: %v", err)
		}
	}
	if t.has("heartbeat") && t.Heartbeat.Duration == 0 {
		k.add(t.line("heartbeat"), "heartbeat must be above zero; leave it out for none")
	}
	for _, name := range t.Upstreams {
		k.knownUpstream(t.line("upstreams"), Place{Upstream: name})
	}
	if t.URL != "" && t.has("upstreams") {
		k.add(t.line("upstreams"), "url already says which upstreams depend on the topic; remove upstreams")
	}
	if t.URL == "" {
		if t.has("vars") || t.has("type") {
			k.add(t.line(""), "vars and type need url beside them")
		}
		return
	}
	rule := topicmapping.Rule{URL: t.URL, Type: t.Type, Vars: map[string]string{}}
	for _, v := range t.Vars {
		rule.Vars[v.Name] = v.Value
	}
	if t.Mapping, err = topicmapping.Compile(rule); err != nil {
		k.add(t.line("url"), "%v", err)
	}
	for _, v := range append(Ordered[string]{{Line: t.line("type"), Value: cmp.Or(t.Type, "op")}}, t.Vars...) {
		for path := range strings.SplitSeq(v.Value, "||") {
			if err := checkPath(strings.TrimSpace(path)); err != nil {
				k.add(v.Line, "the path %q %v", path, err)
			}
		}
	}
}

func (k *checker) topicName(line int, name string) {
	legal := func(r rune) bool { return r < 128 && upstreamName.MatchString(string(r)) }
	if name == "" || len(name) > 200 || strings.ContainsFunc(name, func(r rune) bool { return !legal(r) }) {
		k.add(line, "%q must be one topic name, of letters, digits, dots, - and _; write several as [a, b]", name)
	}
}

// needsPublishing reports a feature that has nowhere to announce changes.
func (k *checker) needsPublishing(line int, what string) {
	if f := k.config.Notifications.Kafka; f != nil && f.PublishTopic() == "" {
		k.add(line, "%s publishes events, but every topic has a url, heartbeat or upstreams; add one without, such as changes", what)
	}
}
