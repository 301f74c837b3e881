package setup

import (
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/subscriber"
	"github.com/portico-bff/portico/subscriber/registry"
)

// Topics returns the topics to read.
func Topics(k *config.Kafka) []subscriber.Topic {
	topics := make([]subscriber.Topic, len(k.Topics))
	for i, topic := range k.Topics {
		topics[i] = subscriber.Topic{Name: topic.Name, Mapping: topic.Mapping, When: topic.Condition, Heartbeat: topic.Heartbeat.Duration}
	}
	return topics
}

// Registry returns how to reach the Schema Registry, or nil if there is none.
func Registry(k *config.Kafka) *registry.Options {
	r := k.SchemaRegistry
	if r == nil {
		return nil
	}
	return &registry.Options{URL: r.URL.String(), User: r.User, Password: r.Password, TLS: r.TLS.Config()}
}
