version: "2"
formatters:
  enable: [gofmt]
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Imports run one way: cmd → facade → upstreams → cache, and subscriber → bus.
    depguard:
      rules:
        cache:
          files: ["**/cache/**", "!$test"]
          deny:
            - {pkg: github.com/portico-bff/portico, desc: the cache is a leaf}
            - {pkg: net/http, desc: the cache knows no HTTP}
        upstreams:
          files: ["**/upstreams/**", "!$test"]
          list-mode: lax
          # Two leaves that read what other servers send.
          allow: [github.com/portico-bff/portico/internal/jsondepth, github.com/portico-bff/portico/bus/pause]
          deny:
            - {pkg: github.com/portico-bff/portico/facade, desc: upstreams imports only the cache}
            - {pkg: github.com/portico-bff/portico/bus, desc: upstreams imports only the cache}
            - {pkg: github.com/portico-bff/portico/subscriber, desc: upstreams imports only the cache}
        notifications:
          files: ["**/subscriber/**", "**/bus/**", "!$test"]
          deny:
            - {pkg: github.com/portico-bff/portico/facade, desc: the subscriber declares the interface that it evicts through}
            - {pkg: github.com/portico-bff/portico/upstreams, desc: the subscriber declares the interface that it evicts through}
            - {pkg: github.com/portico-bff/portico/cache, desc: the subscriber declares the interface that it evicts through}
        fixtures:
          files: [$all, "!$test", "!**/cmd/**", "!**/fixtures/**"]
          deny:
            - {pkg: github.com/portico-bff/portico/fixtures, desc: no production package imports fixtures}
            - {pkg: github.com/twmb/franz-go, desc: it is only the embedded broker}
        fiber:
          files: [$all, "!$test", "!**/facade/*.go", "!**/facade/console/*.go", "!**/bus/server/*.go", "!**/cmd/**"]
          deny:
            - {pkg: github.com/gofiber, desc: Fiber stays at the HTTP edges}
            - {pkg: github.com/valyala/fasthttp, desc: Fiber stays at the HTTP edges}
        kafka:
          files: [$all, "!$test", "!**/subscriber/**", "!**/bus/**", "!**/facade/writes/ledger/**", "!**/cmd/**", "!**/fixtures/**"]
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: only packages whose job is Kafka use it}
