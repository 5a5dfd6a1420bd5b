package main

import "context"

// suite measures a few related things, and judges them against their targets.
type suite func(ctx context.Context, b *bench) error

// suites run in this order.
var suites = []struct {
	name string
	run  suite
}{
	{"kafka", kafkaSuite},
	{"variants", variantsSuite},
	{"network", networkSuite},
	{"debezium", debeziumSuite},
	{"scale", scaleSuite},
	{"huge", hugeSuite},
	{"embedded", embeddedSuite},
	{"pulsar", pulsarSuite},
	{"pulsar-churn", pulsarChurnSuite},
	{"reads", readsSuite},
	{"large-reads", largeReadsSuite},
	{"live", liveSuite},
	{"listener", listenerSuite},
	{"writes", writesSuite},
	{"daemon", daemonSuite},
	{"fleet", fleetSuite},
	{"idle", idleSuite},
	{"pulsar-idle", pulsarIdleSuite},
	{"puts", putsSuite},
	{"expiry", expirySuite},
	{"redis", redisSuite},
	{"snapshots", snapshotsSuite},
}

// extraSuites run only when they are asked for.
var extraSuites = []string{"huge", "pulsar-churn", "pulsar-idle"}

// children are the modes in which the program runs as its own child, by their
// first argument. See [bench.child].
var children = map[string]func(ctx context.Context, args []string) error{
	fillEmbeddedChild:   fillEmbedded,
	digestEmbeddedChild: printEmbeddedDigest,
	syncedWritesChild:   writeSynced,

	fillChild:       fillKafkaAsChild,
	franzChild:      loadWithFranz,
	gokaChild:       loadWithGoka,
	randomGetChild:  getRandomKeys,
	hotGetChild:     getHotKeys,
	idleTablesChild: holdIdleTables,
	manyViewsChild:  holdManyViews,
	tableViewChild:  loadWithTableView,
	"live-replica":  runReplica,
	"live-watch":    listenWithWatch,
	"live-consume":  listenWithFranz,
	storedViewChild: digestStoredView,
	produceChild:    produceAndCheck,
	serveMapChild:   serveMap,
	getChild:        getAndCheck,
	fillRedisChild:  fillForRedis,
}
