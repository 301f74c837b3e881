package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/portico-bff/portico/internal/pause"
)

const (
	maxReplicas = 3
	remindEvery = 30 * time.Second
)

// Spec describes a topic to create.
type Spec struct {
	Partitions int
	// Config holds Kafka's topic settings, such as cleanup.policy.
	Config map[string]string
}

// Ensure returns once the topic exists, creating it if need be with up to three
// replicas. It leaves an existing topic as it is, and retries until ctx ends.
func (j *Journal) Ensure(ctx context.Context, spec Spec) error {
	var warnedAt time.Time
	for {
		err := j.create(ctx, spec)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil && time.Since(warnedAt) > remindEvery {
			warnedAt = time.Now()
			j.logger.Warn("cannot find or create a Kafka topic; still trying", "topic", j.topic, "error", err)
		}
		if !pause.For(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

func (j *Journal) create(ctx context.Context, spec Spec) error {
	s := j.newSession(ctx)
	defer s.close()
	// Looking first spares the right to create topics where an operator has made them.
	if err := s.learn(); !errors.Is(err, kafka.UnknownTopicOrPartition) {
		return err
	}
	topic := kafka.TopicConfig{Topic: j.topic, NumPartitions: max(spec.Partitions, 1), ReplicationFactor: min(len(s.layout.brokers), maxReplicas)}
	for name, value := range spec.Config {
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	return j.administer(ctx, func(ctx context.Context, client *kafka.Client) error {
		response, err := client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
		if err != nil || errors.Is(response.Errors[j.topic], kafka.TopicAlreadyExists) {
			return err
		}
		return response.Errors[j.topic]
	})
}

// Setting returns one of the topic's settings.
func (j *Journal) Setting(ctx context.Context, name string) (value string, err error) {
	err = j.administer(ctx, func(ctx context.Context, client *kafka.Client) error {
		response, err := client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
			{ResourceType: kafka.ResourceTypeTopic, ResourceName: j.topic, ConfigNames: []string{name}},
		}})
		if err != nil {
			return err
		}
		for _, resource := range response.Resources {
			for _, entry := range resource.ConfigEntries {
				if entry.ConfigName == name {
					value = entry.ConfigValue
					return nil
				}
			}
			if resource.Error != nil {
				return resource.Error
			}
		}
		return fmt.Errorf("the broker did not tell %s", name)
	})
	return value, err
}

func (j *Journal) administer(ctx context.Context, call func(context.Context, *kafka.Client) error) error {
	transport := j.cluster.Transport()
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, 2*brokerTimeout)
	defer cancel()
	return call(ctx, &kafka.Client{Addr: kafka.TCP(j.cluster.Brokers...), Transport: transport})
}
