package tail

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
	"golang.org/x/time/rate"
)

const maxReplicas = 3

// Spec describes a topic to create.
type Spec struct {
	Partitions int
	// Config holds Kafka's topic settings, such as cleanup.policy.
	Config map[string]string
}

// Ensure returns once the topic exists, creating it if need be with up to three
// replicas. It leaves an existing topic as it is, and retries until ctx ends.
func (t *Topic) Ensure(ctx context.Context, spec Spec) error {
	warning := rate.Sometimes{Interval: remindEvery}
	return retries.Retry(ctx, func() (bool, error) {
		err := t.create(ctx, spec)
		if err != nil && ctx.Err() == nil {
			warning.Do(func() {
				t.logger.Warn("cannot find or create a Kafka topic; still trying", "topic", t.name, "error", err)
			})
		}
		return true, err
	})
}

func (t *Topic) create(ctx context.Context, spec Spec) error {
	d := metadataClient{cluster: t.cluster, timeout: brokerTimeout}
	defer d.hangUp()
	metadata, err := d.lookUp(ctx, []string{t.name})
	if err != nil {
		return err
	}
	// Looking first spares the right to create topics where an operator has made them.
	if listed := metadata.Topics[t.name]; !errors.Is(listed.Err, kafka.UnknownTopicOrPartition) {
		return checkTopic(t.name, listed)
	}
	topic := kafka.TopicConfig{Topic: t.name, NumPartitions: max(spec.Partitions, 1), ReplicationFactor: min(len(metadata.Brokers), maxReplicas)}
	for name, value := range spec.Config {
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	admin, hangUp := t.admin()
	defer hangUp()
	response, err := admin.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	if err != nil || errors.Is(response.Errors[t.name], kafka.TopicAlreadyExists) {
		return err
	}
	return response.Errors[t.name]
}

// Setting returns one of the topic's settings.
func (t *Topic) Setting(ctx context.Context, name string) (string, error) {
	admin, hangUp := t.admin()
	defer hangUp()
	response, err := admin.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
		{ResourceType: kafka.ResourceTypeTopic, ResourceName: t.name, ConfigNames: []string{name}},
	}})
	if err != nil {
		return "", err
	}
	for _, resource := range response.Resources {
		for _, entry := range resource.ConfigEntries {
			if entry.ConfigName == name {
				return entry.ConfigValue, nil
			}
		}
		if resource.Error != nil {
			return "", resource.Error
		}
	}
	return "", fmt.Errorf("the broker did not tell %s", name)
}

func (t *Topic) admin() (client *kafka.Client, hangUp func()) {
	transport := t.cluster.Transport()
	return &kafka.Client{Addr: kafka.TCP(t.cluster.Brokers...), Transport: transport, Timeout: 2 * brokerTimeout}, transport.CloseIdleConnections
}
