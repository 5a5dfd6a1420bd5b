# tabled beside a broker, for trying it out. See docs/daemon.md.
#
#   docker compose --profile kafka up --wait     the console is at http://localhost:7070
#   docker compose --profile pulsar up --wait    the console is at http://localhost:7071
#   docker compose --profile fleet up --wait     three hosts on Kafka, at the ports 7081 to 7083
#
# Nothing here has a password, so every port is published on loopback alone.
name: tabled

x-tabled: &tabled
  build: .
  user: "10001:10001"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Only `create` makes a topic, and it fails if there is one.
x-create: &create
  <<: *tabled
  entrypoint: [sh, -ec]
  command:
    - for table in users tabled-state; do tabled tables | grep -qx "$$table" || tabled create "$$table"; done
  healthcheck:
    disable: true

x-serve: &serve
  <<: *tabled
  command: [serve, users, --state, views, --allow-anonymous]
  restart: unless-stopped
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:7070/readyz"]
    interval: 5s
    start_period: 1m

x-fleet-host: &fleet-host
  <<: *serve
  profiles: [fleet]
  depends_on:
    create-fleet: {condition: service_completed_successfully}

x-fleet-environment: &fleet-environment
  TABLED_LOG: kafka://kafka:19092?transactions=on
  TABLED_FLEET: http://fleet-1:7070,http://fleet-2:7070,http://fleet-3:7070

services:
  kafka:
    profiles: [kafka, fleet]
    image: apache/kafka:4.4.0
    user: appuser
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Kafka's own topics ask for three brokers. Conditional writes and
      # component state need the transaction log.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 30s
      start_period: 2m

  create-kafka:
    <<: *create
    profiles: [kafka]
    environment:
      TABLED_LOG: kafka://kafka:19092
    depends_on:
      kafka: {condition: service_healthy}

  tabled-kafka:
    <<: *serve
    profiles: [kafka]
    environment:
      TABLED_LOG: kafka://kafka:19092?transactions=on
      TABLED_ALLOW_HOST: tabled-kafka
    ports: ["127.0.0.1:7070:7070"]
    volumes: ["tabled-kafka:/data"]
    depends_on:
      create-kafka: {condition: service_completed_successfully}

  create-fleet:
    <<: *create
    profiles: [fleet]
    command:
      - for table in users tabled-state; do tabled tables | grep -qx "$$table" || tabled create "$$table" --partitions "$$([ "$$table" = users ] && echo 6 || echo 1)"; done
    environment:
      TABLED_LOG: kafka://kafka:19092
    depends_on:
      kafka: {condition: service_healthy}

  fleet-1:
    <<: *fleet-host
    environment:
      <<: *fleet-environment
      TABLED_ADVERTISE: http://fleet-1:7070
    ports: ["127.0.0.1:7081:7070"]
    volumes: ["fleet-1:/data"]

  fleet-2:
    <<: *fleet-host
    environment:
      <<: *fleet-environment
      TABLED_ADVERTISE: http://fleet-2:7070
    ports: ["127.0.0.1:7082:7070"]
    volumes: ["fleet-2:/data"]

  fleet-3:
    <<: *fleet-host
    environment:
      <<: *fleet-environment
      TABLED_ADVERTISE: http://fleet-3:7070
    ports: ["127.0.0.1:7083:7070"]
    volumes: ["fleet-3:/data"]

  pulsar:
    profiles: [pulsar]
    image: apachepulsar/pulsar:4.2.4
    user: "10000"
    # The broker names itself pulsar, so only containers can use its binary port.
    command: [bin/pulsar, standalone, --advertised-address, pulsar, --no-functions-worker, --no-stream-storage]
    environment:
      PULSAR_MEM: -Xms256m -Xmx512m -XX:MaxDirectMemorySize=512m
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["pulsar:/pulsar/data"]
    healthcheck:
      # The namespace appears after the broker has begun to answer.
      test: [CMD, bin/pulsar-admin, topics, list, public/default]
      interval: 10s
      timeout: 30s
      start_period: 2m

  create-pulsar:
    <<: *create
    profiles: [pulsar]
    environment:
      TABLED_LOG: pulsar://pulsar:6650?admin=http://pulsar:8080
    depends_on:
      pulsar: {condition: service_healthy}

  tabled-pulsar:
    <<: *serve
    profiles: [pulsar]
    environment:
      TABLED_LOG: pulsar://pulsar:6650?admin=http://pulsar:8080
      TABLED_ALLOW_HOST: tabled-pulsar
    ports: ["127.0.0.1:7071:7070"]
    volumes: ["tabled-pulsar:/data"]
    depends_on:
      create-pulsar: {condition: service_completed_successfully}

volumes:
  kafka:
  pulsar:
  tabled-kafka:
  tabled-pulsar:
  fleet-1:
  fleet-2:
  fleet-3:
