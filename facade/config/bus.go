package config

import "github.com/portico-bff/portico/internal/webhook"

// Bus is the HTTP bus.
type Bus struct {
	written
	Listen          Address    `yaml:"listen" default:"127.0.0.1:8082" doc:"where publishers and subscribers connect"`
	RootToken       string     `yaml:"root_token" required:"true" doc:"the token that manages the others, such as ${BUS_ROOT_TOKEN}"`
	FormerRootToken string     `yaml:"former_root_token" doc:"the previous root token, for one start-up after it changes"`
	Callbacks       []string   `yaml:"callbacks" doc:"the URL prefixes that may be called"`
	TLS             *ServerTLS `yaml:"tls" doc:"serve over HTTPS"`
	CallbackTLS     *ClientTLS `yaml:"callback_tls" doc:"a private authority or a client certificate for callbacks"`

	// Allowed is Callbacks, parsed.
	Allowed webhook.AllowList
}

func (b *Bus) check(k *checker) {
	if b == nil {
		return
	}
	if k.config.Notifications.Kafka == nil {
		k.add(b.line(""), "the bus keeps everything in Kafka; add notifications.kafka")
	}
	k.needsPublishing(b.line(""), "the bus")
	if b.RootToken == "" {
		k.add(b.line("root_token"), "root_token must not be empty")
	}
	var err error
	if b.Allowed, err = webhook.ParseAllowList(b.Callbacks); err != nil {
		k.add(b.line("callbacks"), "%v", err)
	}
	b.TLS.load(k)
	b.CallbackTLS.load(k)
}
