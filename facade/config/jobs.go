package config

import (
	"encoding/base64"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/portico-bff/portico/internal/uri"
	"github.com/portico-bff/portico/internal/webhook"
)

const (
	maxWriteBody = 32 << 20
	minSecret    = 32
	// minSigningKey is in bytes, and is the Standard Webhooks specification's.
	minSigningKey = 24
)

// Jobs configures idempotency keys and asynchronous writes. A checked Config always has one.
type Jobs struct {
	written
	Secret         []string   `yaml:"secret" doc:"encrypts what writes store in Kafka; to rotate it, list several: the first encrypts and all decrypt"`
	Callbacks      []string   `yaml:"callbacks" doc:"the URL prefixes that a Callback-Url may have"`
	CallbackSecret []string   `yaml:"callback_secret" doc:"the whsec_ keys that sign callbacks; derived from secret unless set"`
	CallbackTLS    *ClientTLS `yaml:"callback_tls" doc:"a private authority or a client certificate for callbacks"`
	Keep           Duration   `yaml:"keep" default:"24h" doc:"how long keys and jobs are kept"`
	Body           Size       `yaml:"body" default:"4MiB" doc:"the body of one write"`
	Items          int        `yaml:"items" default:"1000" doc:"the jobs that one bulk submission may start"`
	Memory         Size       `yaml:"memory" default:"256MiB" doc:"all keys and jobs that a replica holds; when it is full, new ones get 503"`
	Timeout        Duration   `yaml:"timeout" default:"30s" doc:"the time for one attempt at a job's step"`
	Retries        int        `yaml:"retries" default:"10" doc:"further attempts at a job's step"`
	Path           string     `yaml:"path" default:"/jobs" doc:"where clients read their jobs"`
	Topic          string     `yaml:"topic" default:"portico-writes" doc:"the Kafka topic and consumer group; each façade on a cluster needs its own"`

	// Allowed is Callbacks, parsed, and SigningKeys is CallbackSecret, decoded.
	Allowed     webhook.AllowList
	SigningKeys [][]byte
	// Pattern matches a job's URL. It is nil if there can be no job.
	Pattern *uri.Pattern
}

// jobSettings returns the jobs section, or its defaults.
func (c *Config) jobSettings(k *checker) *Jobs {
	if c.Jobs == nil {
		c.Jobs = &Jobs{}
		setDefaults(reflect.ValueOf(c.Jobs).Elem(), k.problems)
	}
	return c.Jobs
}

// Asynchronous reports whether Prefer: respond-async is honoured.
func (c *Config) Asynchronous() bool { return c.Notifications.Kafka != nil && len(c.Jobs.Secret) > 0 }

const secretFix = `add jobs: {secret: "${JOBS_SECRET}"}, with a value from openssl rand -base64 32`

func (j *Jobs) check(k *checker) {
	c := k.config
	j = c.jobSettings(k)
	k.positive(j.written, map[string]int64{"body": int64(j.Body), "items": int64(j.Items), "timeout": int64(j.Timeout.Duration)})
	switch {
	case j.Body > maxWriteBody:
		k.add(j.line("body"), "body may be at most 32MiB; send larger files straight to their store")
	case j.Memory < 8*j.Body:
		k.add(j.line("memory"), "memory must be at least eight times jobs.body")
	case j.Keep.Duration < time.Second:
		k.add(j.line("keep"), "keep must be at least 1s, and longer than any client retries")
	case j.Retries > maxRetries:
		k.add(j.line("retries"), "retries may be at most %d", maxRetries)
	}
	k.topicName(j.line("topic"), j.Topic)
	if f := c.Notifications.Kafka; f != nil && slices.ContainsFunc(f.Topics, func(t Topic) bool { return t.Name == j.Topic }) {
		k.add(j.line("topic"), "%s holds keys and jobs, so it cannot carry notifications; set another jobs.topic", j.Topic)
	}
	j.checkSecrets(k)

	possible := c.Asynchronous() || len(j.Callbacks) > 0
	for _, e := range c.Endpoints {
		possible = possible || len(e.Value.Steps) > 0
		if len(e.Value.Steps) > 0 && c.Notifications.Kafka != nil && len(j.Secret) == 0 {
			k.add(e.Value.line("steps"), "steps keep the request in Kafka, encrypted; %s", secretFix)
		}
	}
	if possible {
		j.checkPath(k)
	}
}

func (j *Jobs) checkSecrets(k *checker) {
	// An empty one is a ${OLD_SECRET:-} that is not in use.
	unset := func(secret string) bool { return secret == "" }
	for _, list := range [][]string{j.Secret, j.CallbackSecret} {
		for i := range list {
			list[i] = strings.TrimSpace(list[i])
		}
	}
	j.Secret, j.CallbackSecret = slices.DeleteFunc(j.Secret, unset), slices.DeleteFunc(j.CallbackSecret, unset)
	if slices.ContainsFunc(j.Secret, func(secret string) bool { return len(secret) < minSecret }) {
		k.add(j.line("secret"), "a secret needs at least %d characters; make one with openssl rand -base64 32", minSecret)
	}
	for _, secret := range j.CallbackSecret {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minSigningKey {
			k.add(j.line("callback_secret"), "callback_secret must be whsec_ and then the output of openssl rand -base64 32")
		}
		j.SigningKeys = append(j.SigningKeys, key)
	}
	var err error
	if j.Allowed, err = webhook.ParseAllowList(j.Callbacks); err != nil {
		k.add(j.line("callbacks"), "%v", err)
	}
	if len(j.Callbacks) > 0 && len(j.Secret) == 0 {
		k.add(j.line("callbacks"), "callbacks need a secret; %s", secretFix)
	}
	j.CallbackTLS.load(k)
}

func (j *Jobs) checkPath(k *checker) {
	j.Path = strings.TrimSuffix(j.Path, "/")
	pattern, err := uri.ParsePattern(j.Path + "/{id}")
	if err != nil || len(pattern.Names) != 1 || j.Path == "" || uri.Climbs(j.Path) {
		k.add(j.line("path"), "path must be a path without variables, such as /v1/jobs")
		return
	}
	j.Pattern = pattern
	for _, e := range k.config.Endpoints {
		if e.Value.Method == http.MethodGet && e.Value.Pattern != nil && e.Value.Pattern.Compare(pattern) == 0 {
			k.add(e.Line, "jobs are read at this path; move them with jobs: {path: /v1/write-jobs}")
		}
	}
}
