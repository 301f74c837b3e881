package server

import (
	"context"
	"strings"

	"github.com/portico-bff/portico/bus"
)

func (s *server) pulse(ctx context.Context, c call) error {
	_, err := s.events.Ends(ctx)
	return c.done(err)
}

func (s *server) publish(ctx context.Context, c call) error {
	topic := strings.Clone(c.Params("name"))
	if err := bus.CheckTopic(topic); err != nil {
		return err
	}
	event, err := bus.ParseEvent(c.BodyRaw())
	if err != nil {
		return err
	}
	event.Topic = topic
	if err := event.Validate(); err != nil { // before the claim, so that a refused event claims nothing
		return err
	}
	if err := s.registry.Claim(ctx, c.client, topic); err != nil {
		return err
	}
	return c.done(s.publisher.Publish(ctx, event))
}

type topicListing struct {
	Name      string  `json:"name"`
	Publisher *string `json:"publisher"`
	Events    int64   `json:"events"`
}

func (s *server) listTopics(ctx context.Context, c call) error {
	counts, err := s.dispatcher.Tally(ctx)
	if err != nil {
		return err
	}
	listings := []topicListing{}
	for _, name := range s.registry.Topics() {
		listing := topicListing{Name: name, Events: counts[name]}
		if owner := s.registry.Owner(name); owner != "" {
			listing.Publisher = &owner
		}
		listings = append(listings, listing)
	}
	return c.JSON(listings)
}

func (s *server) deleteTopic(ctx context.Context, c call) error {
	ends, err := s.events.Ends(ctx)
	if err != nil {
		return err
	}
	if err := s.registry.DeleteTopic(ctx, c.client, c.Params("name"), ends); err != nil {
		return err
	}
	_, err = s.dispatcher.Tally(ctx) // drops its count, in case the name is used again
	return c.done(err)
}
