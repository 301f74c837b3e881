version: "2"
formatters:
  enable: [gofmt]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    # The arrows of docs/architecture.md: each rule lists what a package may import of the project.
    depguard:
      rules:
        cache:
          files: ["**/cache/**", "!$test"]
          list-mode: lax
          deny: &others [{pkg: github.com/portico-bff/portico, desc: docs/architecture.md has no such arrow}]
        leaves:
          files: ["**/internal/{cachecontrol,expr,jsondepth,linger,pause,problem,seal,uri}/**", "!$test"]
          list-mode: lax
          deny: *others
        utilities:
          files: ["**/internal/{mapping,oauth,webhook}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/internal/expr
            - github.com/portico-bff/portico/internal/pause
            - github.com/portico-bff/portico/internal/uri
          deny: *others
        cluster:
          files: ["**/bus/cluster/**", "!$test"]
          list-mode: lax
          deny: *others
        kafka:
          files: ["**/internal/kafka/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/bus/cluster
            - github.com/portico-bff/portico/internal/kafka/
            - github.com/portico-bff/portico/internal/pause
          deny: *others
        bus:
          files: ["**/bus/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/bus/cluster
            - github.com/portico-bff/portico/internal/
          deny: *others
        bus-server:
          files: ["**/bus/server/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/bus$
            - github.com/portico-bff/portico/bus/cluster
            - github.com/portico-bff/portico/bus/server/
            - github.com/portico-bff/portico/internal/
          deny: *others
        subscriber:
          files: ["**/subscriber/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/bus$
            - github.com/portico-bff/portico/bus/cluster
            - github.com/portico-bff/portico/internal/
            - github.com/portico-bff/portico/subscriber/
          deny: *others
        upstreams:
          files: ["**/upstreams/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/cache
            - github.com/portico-bff/portico/internal/cachecontrol
            - github.com/portico-bff/portico/internal/jsondepth
            - github.com/portico-bff/portico/internal/oauth
            - github.com/portico-bff/portico/internal/pause
            - github.com/portico-bff/portico/internal/uri
          deny: *others
        screen:
          files: ["**/facade/screen/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/internal/expr
            - github.com/portico-bff/portico/internal/uri
          deny: *others
        config:
          files: ["**/facade/config/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/facade/jsonschema
            - github.com/portico-bff/portico/facade/screen
            - github.com/portico-bff/portico/internal/cachecontrol
            - github.com/portico-bff/portico/internal/expr
            - github.com/portico-bff/portico/internal/mapping
            - github.com/portico-bff/portico/internal/uri
            - github.com/portico-bff/portico/internal/webhook
          deny: *others
        compose:
          files: ["**/facade/compose/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/cache
            - github.com/portico-bff/portico/upstreams
            - github.com/portico-bff/portico/facade/coding
            - github.com/portico-bff/portico/facade/config
            - github.com/portico-bff/portico/facade/screen
            - github.com/portico-bff/portico/internal/cachecontrol
            - github.com/portico-bff/portico/internal/expr
            - github.com/portico-bff/portico/internal/jsondepth
            - github.com/portico-bff/portico/internal/problem
            - github.com/portico-bff/portico/internal/uri
          deny: *others
        facade:
          files: ["**/facade/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/portico-bff/portico/bus$
            - github.com/portico-bff/portico/bus/cluster
            - github.com/portico-bff/portico/cache
            - github.com/portico-bff/portico/facade
            - github.com/portico-bff/portico/internal/
            - github.com/portico-bff/portico/subscriber
            - github.com/portico-bff/portico/upstreams
          deny: *others
        cache-knows-no-http:
          files: ["**/cache/**", "!$test"]
          deny:
            - {pkg: net/http, desc: the cache knows no HTTP}
        embedded-broker:
          files: [$all, "!$test", "!**/fixtures/**"]
          list-mode: lax
          allow: [github.com/twmb/franz-go/pkg/kmsg, github.com/twmb/franz-go/pkg/sr]
          deny:
            - {pkg: github.com/twmb/franz-go, desc: kafka-go is the client; franz-go gives only codecs and the embedded broker}
        fiber:
          files: [$all, "!$test", "!**/facade/*.go", "!**/facade/admin/*.go", "!**/bus/server/*.go", "!**/cmd/**"]
          deny:
            - {pkg: github.com/gofiber, desc: Fiber stays at the HTTP edges}
            - {pkg: github.com/valyala/fasthttp, desc: Fiber stays at the HTTP edges}
        kafka-go:
          files: [$all, "!$test", "!**/internal/kafka/**", "!**/bus/cluster/**", "!**/facade/writes/ledger/**", "!**/fixtures/**"]
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: only packages whose job is Kafka use it}
