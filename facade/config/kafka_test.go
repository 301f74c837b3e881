package config_test

import (
	"strings"
	"testing"
)

func withKafka(keys string) string {
	return "notifications: {kafka: {brokers: ['127.0.0.1:9092'], " + keys + "}}\n" + smallest
}

func TestMistakesInTopics(t *testing.T) {
	for keys, want := range map[string]string{
		`topics: [{name: a, when: "op == 'c'"}]`:                        "op",
		`topics: [{name: a, when: "params.x == 1"}]`:                    "params",
		`topics: [{name: a, heartbeat: 0s}]`:                            "above zero",
		`topics: [{name: a, upstreams: [product]}]`:                     `no upstream "product"`,
		`topics: [{name: a, url: "http://p/", upstreams: [products]}]`:  "remove upstreams",
		`topics: [a], schema_registry: {url: "http://r", password: pw}`: "needs user",
	} {
		if _, err := parseWith(withKafka(keys), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestPorticoPublishesToATopicThatEveryUpstreamFollows(t *testing.T) {
	kafka := mustRead(t, withKafka(`schema_registry: "http://127.0.0.1:8085", topics: [
  __debezium-heartbeat.shop, {name: beats, heartbeat: 10s}, {name: some, upstreams: [products]}, changes]`), nil).Notifications.Kafka
	same(t, "the topic", kafka.PublishTopic(), "changes")
	same(t, "the registry", kafka.SchemaRegistry.URL.String(), "http://127.0.0.1:8085")
}
