//go:build unix

package integration

import (
	"syscall"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestConsoleMapsAFleet(t *testing.T) {
	t.Parallel()
	onFleetTopics(t, 4, func(t *testing.T, topic fleetTopic) {
		hosts := startFleet(t, topic).members()
		b := openConsole(t, hosts[0].url+"/#/tables/"+topic.name)
		b.tabTo("#token")
		b.press(fleetWriteToken, kb.Enter)
		b.shows("#fleet thead", "http://127.0.0.1:")
		b.shows("#fleet-summary", "4 shards, all replicas ready")
		b.until(`document.querySelectorAll("#fleet [data-state=ready]").length === 8`)
		b.shows("#watch-state", "watching")

		b.put("k", "v")
		b.shows("#changes", "putkv")
		b.shows("#fleet", "1 row")
		b.activate("#edit")
		b.lacks("#unconditional")
		b.confirm()

		// Hashing may leave one host with no shard.
		lost := hosts[1]
		if b.eval(element("#fleet thead")+".textContent.includes("+jsString(lost.advertised())+")") != "true" {
			lost = hosts[2]
		}
		lost.end(syscall.SIGKILL)
		b.shows("#fleet", "unreachable")
		b.shows("#fleet-summary", "not ready")
		b.shows("#changes", "A replica stopped")
		b.screenshot("fleet", 1280)
		b.fits()
		b.activate("#nav-tables")
		b.shows("#tables", "replica that is not ready")
	})
}
