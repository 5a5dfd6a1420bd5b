// Package integration tests tabled against real brokers and other clients.
//
// The tests fetch and start the brokers themselves, which takes Maven and a
// JDK; some also need kcat, curl, Chromium or PostgreSQL.
// Without those they are skipped, or fail if CI is
// true. TABLED_KAFKA_VERSION picks another version of Kafka, and TABLED_SOAK=1
// makes the random tests run longer.
package integration
