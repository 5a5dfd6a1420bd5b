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
	{"scale", scaleSuite},
	{"embedded", embeddedSuite},
	{"pulsar", pulsarSuite},
	{"pulsar-churn", pulsarChurnSuite},
	{"reads", readsSuite},
	{"live", liveSuite},
	{"listener", listenerSuite},
	{"writes", writesSuite},
	{"daemon", daemonSuite},
}

// extraSuites run only when they are asked for.
var extraSuites = []string{"pulsar-churn"}

// children are the modes in which the program runs as its own child, by their
// first argument. See [bench.child].
var children = map[string]func(ctx context.Context, args []string) error{
	fillEmbeddedChild:   fillEmbedded,
	digestEmbeddedChild: printEmbeddedDigest,
	syncedWritesChild:   writeSynced,

	fillChild:       fillKafkaAsChild,
	franzChild:      loadWithFranz,
	randomGetChild:  getRandomKeys,
	hotGetChild:     getHotKeys,
	manyViewsChild:  holdManyViews,
	tableViewChild:  loadWithTableView,
	"live-replica":  runReplica,
	"live-watch":    listenWithWatch,
	"live-consume":  listenWithFranz,
	storedViewChild: digestStoredView,
	produceChild:    produceAndCheck,
	serveMapChild:   serveMap,
	getChild:        getAndCheck,
}
