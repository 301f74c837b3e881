package setup

import (
	"github.com/portico-bff/portico/facade/config"
	"github.com/portico-bff/portico/subscriber"
)

// Topics returns the topics to read.
func Topics(k *config.Kafka) []subscriber.Topic {
	topics := make([]subscriber.Topic, len(k.Topics))
	for i, topic := range k.Topics {
		topics[i] = subscriber.Topic{Name: topic.Name, Mapping: topic.Mapping}
	}
	return topics
}
