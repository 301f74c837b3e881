# The mock shop behind two Portico replicas, on Apache Kafka. See docs/deployment.md.
#
#   docker compose up --build --wait
#   curl 'http://127.0.0.1:8080/v1/search?q=oak'
#   docker compose --profile load up loadtest
name: portico

x-addresses: &addresses
  KAFKA_BROKER: kafka:9092
  SEARCH_URL: http://search:9001
  PRODUCTS_URL: http://products:9002
  PHOTOS_URL: http://photos:9003

x-health: &health
  interval: 2s
  timeout: 5s
  retries: 30

x-container: &container
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}

x-shop: &shop
  <<: *container
  build: {context: ., target: tools}
  entrypoint: [shop]
  read_only: true
  environment:
    <<: *addresses
    IMAGES_URL: http://127.0.0.1:9003 # as a browser on the host reaches the photos

x-portico: &portico
  <<: *container
  build: {context: ., target: portico}
  read_only: true
  volumes: ["./fixtures/configs:/etc/portico:ro"]

x-replica: &replica
  <<: *portico
  command: [serve, --config, /etc/portico/shop.yaml]
  stop_grace_period: 60s # the drain delay, the requests in flight and a job's step
  environment:
    <<: *addresses
    PORTICO_LISTEN: 0.0.0.0:8080
    PORTICO_ADMIN_LISTEN: 0.0.0.0:8081
    ADMIN_TOKEN: ${ADMIN_TOKEN:-demo-admin}
    JOBS_SECRET: ${JOBS_SECRET:-a-public-secret-fit-only-for-the-mock-shop}
  depends_on:
    kafka: {condition: service_healthy}
    search: {condition: service_healthy}
    products: {condition: service_healthy}
    photos: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, portico, health, "http://127.0.0.1:8081/readyz"]

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9094"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,HOST://:9094
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    # Healthy means that the topic exists, so no other container has to create it.
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --create, --if-not-exists, --topic, changes, --partitions, "3"]
      start_period: 60s
      interval: 15s
      timeout: 30s

  search:
    <<: *shop
    command: [search, --search, "0.0.0.0:9001"]
    ports: ["127.0.0.1:9001:9001"]
    healthcheck:
      <<: *health
      test: [CMD, portico, health, "http://127.0.0.1:9001/_shop/stats"]

  products:
    <<: *shop
    command: [products, --products, "0.0.0.0:9002"]
    ports: ["127.0.0.1:9002:9002"]
    healthcheck:
      <<: *health
      test: [CMD, portico, health, "http://127.0.0.1:9002/_shop/stats"]

  photos:
    <<: *shop
    command: [photos, --photos, "0.0.0.0:9003"]
    ports: ["127.0.0.1:9003:9003"]
    healthcheck:
      <<: *health
      test: [CMD, portico, health, "http://127.0.0.1:9003/_shop/stats"]

  portico-1:
    <<: *replica
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]

  portico-2:
    <<: *replica
    ports: ["127.0.0.1:8090:8080", "127.0.0.1:8091:8081"]

  bus:
    <<: *portico
    command: [bus, --config, /etc/portico/bus.yaml]
    ports: ["127.0.0.1:8082:8082"]
    environment:
      <<: *addresses
      BUS_LISTEN: 0.0.0.0:8082
      BUS_ROOT_TOKEN: ${BUS_ROOT_TOKEN:-demo-root}
      BUS_CALLBACKS: ${BUS_CALLBACKS:-http://receiver:8000/}
    healthcheck:
      <<: *health
      test: [CMD, portico, health, "http://${BUS_ROOT_TOKEN:-demo-root}@127.0.0.1:8082/pulse"]

  loadtest:
    <<: *container
    profiles: [load]
    build: {context: ., target: tools}
    entrypoint: [loadtest]
    command:
      - aim
      - --plot=/tmp/latency.svg
      - http://portico-1:8080/v1/search?page={n}
      - http://portico-2:8080/v1/search?page={n}
    depends_on:
      portico-1: {condition: service_healthy}
      portico-2: {condition: service_healthy}
