package facade

import (
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/portico-bff/portico/bus"
	"github.com/portico-bff/portico/facade/metrics"
	"github.com/portico-bff/portico/subscriber"
)

const (
	keptEvents = 50
	// warnUnmatchedEvery is long, since a shared topic rightly has other applications' events.
	warnUnmatchedEvery = time.Minute
)

// eventLog counts events and keeps the latest for the console.
type eventLog struct {
	mu                 sync.Mutex
	applied, unmatched uint64
	ring               [keptEvents]metrics.Event
	// lastUnmatched outlasts the ring, which a busy topic fills in a moment.
	lastUnmatched *metrics.Event
	warnedAt      time.Time
}

func (l *eventLog) record(event bus.Event, matched bool, logger *slog.Logger) {
	seen := metrics.Event{Time: time.Now(), Type: string(event.Type), URL: shownURL(event.URL), Matched: matched}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ring[(l.applied+l.unmatched)%keptEvents] = seen
	if matched {
		l.applied++
		return
	}
	l.unmatched++
	l.lastUnmatched = new(seen)
	if seen.Time.Sub(l.warnedAt) > warnUnmatchedEvery {
		l.warnedAt = seen.Time
		logger.Warn("an event matches no upstream and evicts nothing; if it should, add its address to that upstream's aliases",
			"url", seen.URL, "unmatched", l.unmatched)
	}
}

func (l *eventLog) report() metrics.Events {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := metrics.Events{Applied: l.applied, Unmatched: l.unmatched, LastUnmatched: l.lastUnmatched, Latest: []metrics.Event{}}
	for n := l.applied + l.unmatched; n > 0 && len(events.Latest) < keptEvents; n-- {
		events.Latest = append(events.Latest, l.ring[(n-1)%keptEvents])
	}
	return events
}

var userInfo = regexp.MustCompile(`^([^/]*//)[^/]*@`)

// shownURL leaves out the parts that may hold a secret: user, password, query and fragment.
func shownURL(link string) string {
	if end := strings.IndexAny(link, "?#"); end >= 0 {
		link = link[:end]
	}
	if strings.Contains(link, "@") {
		return userInfo.ReplaceAllString(link, "$1")
	}
	return link
}

func topicStates(reading subscriber.Status) []metrics.Topic {
	topics := make([]metrics.Topic, len(reading.Topics))
	for i, topic := range reading.Topics {
		topics[i] = metrics.Topic(topic)
	}
	return topics
}
