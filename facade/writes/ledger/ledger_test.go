package ledger

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/portico-bff/portico/bus/cluster"
	"github.com/portico-bff/portico/fixtures/broker"
	"github.com/portico-bff/portico/internal/kafka/tail"
)

const keep = time.Hour

func options() Options {
	return Options{Topic: "writes", Keep: keep, Memory: 1 << 30, Evict: func(Change) {}, Logger: slog.New(slog.DiscardHandler)}
}

func claim(name string, jobs int) Record {
	now := time.Now()
	return Record{Kind: Claim, Claim: name, At: At(now), Expires: At(now.Add(keep)), Jobs: jobs, Sealed: make([]byte, jobs)}
}

func (l *Ledger) feed(slot string, records ...Record) {
	for _, r := range records {
		l.apply(0, slot, time.Now(), r.encode())
	}
}

func TestFormat1(t *testing.T) {
	const at = 1798900000000
	records := []Record{
		{Kind: Claim, Until: at + 5000, Expires: at + 86400000, Share: "ab12", Jobs: 2, Callback: true, Head: []byte("head"), Sealed: []byte("work")},
		{Kind: Answer, Changes: []Change{{"update", "http://a.example/p/7", []string{"g"}}}, Sealed: []byte("answer")},
		{Kind: Release},
		{Kind: Begin, Until: at + 6000, Job: 1, Attempt: 2, Step: 3, By: "worker"},
		{Kind: End, Job: 1, Attempt: 2, Ending: Ending{Outcome: Unsent, Detail: "why", RetryAt: at + 7000}},
		{Kind: End, Ending: Ending{Outcome: Failed, Status: 412, Final: Unknown}, Sealed: []byte("answer")},
		{Kind: Delivered, Job: 1},
	}
	golden, err := os.ReadFile("testdata/records-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(golden), "\n")
	for i, want := range records {
		want.Version, want.Claim, want.At, want.Sealed = 1, "c", at+Millis(i), append([]byte{}, want.Sealed...)
		stored := lines[2*i] + "\n" + lines[2*i+1]
		if got := string(want.encode()); got != stored {
			t.Errorf("wrote %s, want %s", got, stored)
		}
		if got, err := decode([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, %v, want %+v", got, err, want)
		}
	}
}

func TestTheFirstClaimWinsAndOnlyItsRecordsCount(t *testing.T) {
	l := New(options())
	l.feed("slot", claim("first", 0), claim("second", 0),
		Record{Kind: Answer, Claim: "second", Sealed: []byte("no")}, Record{Kind: Release, Claim: "second"},
		Record{Kind: Answer, Claim: "first", Sealed: []byte("yes")}, Record{Kind: Release, Claim: "first"}, claim("first", 0))
	if e := l.Get("slot"); e == nil || e.Claim != "first" || string(e.Answer()) != "yes" {
		t.Fatalf("got %+v", e)
	}
}

func TestOfTwoWorkersOnlyTheFirstMakesAnAttempt(t *testing.T) {
	l := New(options())
	begin := func(attempt int, by string) Record {
		return Record{Kind: Begin, Claim: "c", At: 1, Attempt: attempt, By: by}
	}
	end := func(outcome Outcome) Record {
		return Record{Kind: End, Claim: "c", At: 1, Ending: Ending{Outcome: outcome}}
	}
	l.feed("slot", claim("c", 1), begin(0, "a"), begin(0, "b"), begin(1, "early"), end(Succeeded), end(Unknown), begin(0, "late"), begin(1, "b"), end(Failed))
	var got []string
	for _, a := range l.Get("slot").Job(0).Attempts {
		got = append(got, a.By+":"+string(a.Outcome))
	}
	if fmt.Sprint(got) != "[a:succeeded b:]" {
		t.Fatalf("got %v", got)
	}
}

func TestARecordOfALaterFormatKeepsItsSlotTaken(t *testing.T) {
	l := New(options())
	l.apply(0, "slot", time.Now(), []byte(`{"v":2,"kind":"claim","claim":"future"}`+"\n"))
	if e, err := l.Claim(t.Context(), "slot", claim("mine", 0)); err != nil || e.Claim == "mine" {
		t.Fatalf("got %+v, %v", e, err)
	}
}

func TestExpiredRecordsLeaveMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(options())
		go func() { _ = l.Run(t.Context()) }() // nil without Kafka
		first := claim("first", 0)
		l.feed("key", first)
		l.feed("job", claim("unfinished", 3))
		time.Sleep(time.Second)
		rival := claim("rival", 0)
		l.feed("key", rival)

		time.Sleep(keep - time.Second/2)
		restarted := New(options())
		restarted.feed("key", first, rival)
		if l.Get("key") != nil || restarted.Get("key") != nil {
			t.Fatal("an expired claim, or the rival that lost to it, holds the slot")
		}
		time.Sleep(linger + 2*sweepEvery)
		if got := l.Usage(); got != (Usage{Abandoned: 3}) || len(l.byShare) > 0 {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestAnyOrderOfRecordsKeepsTheBooksStraight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once, twice := New(options()), New(options())
		for range rapid.IntRange(1, 60).Draw(t, "records") {
			r := claim(rapid.SampledFrom([]string{"a", "a", "a", "b"}).Draw(t, "claim"), rapid.IntRange(0, 2).Draw(t, "jobs"))
			r.Kind = rapid.SampledFrom([]Kind{Claim, Answer, Release, Begin, Begin, End, End, Delivered}).Draw(t, "kind")
			r.Job, r.Attempt = rapid.IntRange(-1, 2).Draw(t, "job"), rapid.IntRange(0, 1).Draw(t, "attempt")
			r.Callback, r.Final = rapid.Bool().Draw(t, "callback"), rapid.SampledFrom([]Outcome{"", Succeeded}).Draw(t, "final")
			r.Sealed = []byte("sealed")
			once.feed("slot", r)
			twice.feed("slot", r, r)
		}
		usage := once.Usage()
		if usage != twice.Usage() || usage.Bytes < int64(usage.Entries*entryCost) {
			t.Fatalf("%+v, and with every record repeated %+v", usage, twice.Usage())
		}
		if once.drop(once.slots["slot"]); once.used != 0 {
			t.Fatalf("%d bytes are still counted", once.used)
		}
	})
}

func TestTheCountedBytesCoverTheHeap(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, jobs := range []int{0, 1} {
		l, before := New(options()), heap()
		for i := range 5000 {
			name, now := fmt.Sprintf("%032d", i), At(time.Now())
			r := claim(name, jobs)
			r.Head = make([]byte, 220)
			l.feed(name, r, Record{Kind: Answer, Claim: name, Sealed: make([]byte, 300)})
			for n := range 5 * jobs {
				end := Record{Kind: End, Claim: name, At: now, Attempt: n, Ending: Ending{Outcome: Succeeded}, Sealed: make([]byte, 300)}
				if n == 4 {
					end.Final = Succeeded
				}
				l.feed(name, Record{Kind: Begin, Claim: name, At: now, Attempt: n, By: name}, end)
			}
		}
		if grown, counted := heap()-before, l.Usage().Bytes; grown > counted {
			t.Errorf("with %d jobs each, the heap grew by %d and %d is counted", jobs, grown, counted)
		}
	}
}

func TestTheTopicDeletesWhatHasExpired(t *testing.T) {
	kafka, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	o := options()
	o.Cluster = &cluster.Options{Brokers: kafka.Addrs()}
	l, stopped := New(o), make(chan error)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	go func() { stopped <- l.Run(ctx) }()
	if err := l.Sync(ctx); err != nil {
		t.Error(err)
	}
	topic := tail.NewTopic(*o.Cluster, o.Topic, nil)
	defer topic.Close()
	for name, want := range map[string]string{"cleanup.policy": "delete", "retention.ms": "4200000", "segment.ms": "3600000"} {
		if got, err := topic.Setting(ctx, name); got != want {
			t.Errorf("%s is %q (%v), want %s", name, got, err, want)
		}
	}
	if cancel(); <-stopped != nil {
		t.Error("Run failed")
	}
}

func TestARecordEvictsHoweverLateItIsWrittenOrRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var evicted []string
		o := options()
		o.Evict = func(c Change) { evicted = append(evicted, c.URL) }
		l, opened := New(o), time.Now()
		time.Sleep(time.Hour)
		end := func(url string) []byte {
			return Record{Kind: End, At: At(opened.Add(-time.Hour)), Changes: []Change{{URL: url}}}.encode()
		}
		l.apply(0, "slot", opened.Add(-time.Hour), end("before this replica"))
		l.apply(0, "slot", opened.Add(time.Minute), end("late"))
		if !reflect.DeepEqual(evicted, []string{"late"}) {
			t.Fatalf("evicted %q", evicted)
		}
	})
}

func TestARepeatIsWokenWhenTheFirstRequestEnds(t *testing.T) {
	for _, kind := range []Kind{Answer, Release} {
		l := New(options())
		l.feed("slot", claim("first", 0))
		changed := l.Get("slot").Changed(0)
		l.feed("slot", Record{Kind: kind, Claim: "first", Sealed: []byte("done")})
		select {
		case <-changed:
		default:
			t.Errorf("%s woke no one", kind)
		}
	}
}

func TestAJobIsLeftAloneOnceALaterFormatHasAddedToIt(t *testing.T) {
	l := New(options())
	l.feed("slot", claim("c", 1))
	job, started := l.Get("slot"), make(chan context.Context)
	go func() { _ = l.Work(t.Context(), func(held context.Context, _ *Entry) { started <- held }) }() // nil without Kafka
	held := <-started

	l.apply(0, "slot", time.Now(), []byte(`{"v":2,"kind":"begin","claim":"c","at":"noon"}`+"\n"))
	l.feed("slot", Record{Kind: Begin, Claim: "c", At: 1, By: "me"}, Record{Kind: Release, Claim: "c"})
	if held.Err() == nil || len(job.Job(0).Attempts) > 0 {
		t.Errorf("the work goes on: %v, %+v", held.Err(), job.Job(0))
	}
	if e := l.Get("slot"); e == nil || !e.Newer || l.Usage().Abandoned > 0 {
		t.Errorf("got %+v and %+v", e, l.Usage())
	}
}
