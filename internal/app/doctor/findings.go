package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tabled/tabled/log"
)

const (
	// shortRetention is the least tombstone retention that passes.
	shortRetention = time.Hour
	// minBacklog is the fewest superseded records that are worth a word.
	minBacklog = 10_000
)

func (e *examination) report() Report {
	findings := append([]Finding{}, slices.Concat(e.transactions(), e.settings(), e.retention(), e.formatNotSet(), e.truncated(), e.nullKeys(), e.stops(),
		e.toast(), e.unreadable(), e.keyShapes(), e.twoSources(), e.noPrimaryKey(), e.keyless(), e.backlog())...)
	rank := map[Severity]int{Danger: 0, Warning: 1}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(rank[a.Severity], rank[b.Severity]) })
	c := e.census
	report := Report{Table: e.Name, Records: c.records, Rows: c.rows, Findings: findings}
	if e.Mapping.Map == nil || c.format() != "" || c.rowless[stop].count+c.rowless[keylessChange].count > 0 || c.unreadable.count > c.rows/2 {
		report.ReadFlags = c.poll.Flags()
	}
	return report
}

func (e *examination) transactions() []Finding {
	var findings []Finding
	for _, hold := range e.hanging {
		findings = append(findings, Finding{
			Code: HangingTransaction, Severity: Danger,
			Problem: fmt.Sprintf("A transaction stayed open in partition %d for all of the %v that it was watched. Until it ends, no view sees "+
				"a write from offset %v on, a new view may not become ready, and compaction stops there. This report stops there too.",
				hold.At.Partition, hangingAfter, hold.At.Offset),
			Cure: "Have its producer commit or abort, or wait for the transaction's timeout. Failing that, " + hold.Cure,
		})
	}
	return findings
}

// settings passes on the log's warnings, which put the cure after a semicolon.
func (e *examination) settings() []Finding {
	var findings []Finding
	for _, w := range e.info.Warnings {
		problem, cure, _ := strings.Cut(w.Message, "; ")
		f := Finding{Code: string(w.Code), Severity: Warning, Problem: sentence(problem), Cure: sentence(cmp.Or(cure, "see that this is put right, and run doctor again"))}
		if w.Code == log.WarnKeysExpire || w.Code == log.WarnRawLogTrimmed {
			f.Severity = Danger
		}
		findings = append(findings, f)
	}
	return findings
}

func (e *examination) retention() []Finding {
	kept := e.info.TombstoneRetention
	if kept == 0 || kept >= shortRetention {
		return nil
	}
	return []Finding{{
		Code: ShortTombstoneRetention, Severity: Warning,
		Problem: fmt.Sprintf("Tombstones last only %v. A view that is stopped or behind for even half as long may have to rebuild, "+
			"a slow load may never finish, and other consumers can keep deleted keys.", kept),
		Cure: "Keep them for over twice the longest outage or cold start; 24h is usual. On Kafka, raise the topic's delete.retention.ms. " +
			"An embedded table keeps what it was made with: export it, and import it into one made with create --tombstone-retention 24h.",
	}}
}

func (e *examination) twoSources() []Finding {
	c := e.census
	if c.contested.count == 0 {
		return nil
	}
	problem := "The log has %s in more than one partition, such as %s. Partitions were added, or producers disagree on where a key goes. " +
		"The later record wins, but once such a key is deleted and its tombstone purged, the older value comes back. Conditional writes refuse these keys."
	first, command := "Have all producers partition keys alike. Then delete", "tabled doctor "+e.Name+" --delete-older-sources"
	if e.Mapping.Map != nil {
		problem = "The log has %s in more than one partition or under more than one log key, such as %s. The key's column or encoding changed, " +
			"or partitions were added. The later record wins, but once such a row is deleted and its tombstone purged, the older value comes back."
		first, command = "Delete", "run doctor again, with the format and --delete-older-sources"
	}
	var cure []string
	if c.erasable > 0 {
		cure = append(cure, first+" the older records. That changes no row here, "+
			"but another consumer that ignores times sees a delete of the key:", command)
		if obstacle := e.obstacle(); obstacle != "" {
			cure = append(cure, "That is refused for now, since "+obstacle+".")
		}
	}
	if c.stuck.count > 0 {
		cure = append(cure, sentence(c.whyStuck()))
	}
	return []Finding{{
		Code: TwoSources, Severity: Danger, Count: c.contested.count,
		Problem: fmt.Sprintf(problem, plural(c.contested.count, "key"), &c.contested),
		Cure:    strings.Join(cure, "\n"),
	}}
}

func (e *examination) keyless() []Finding {
	if e.census.rowless[keyless].count == 0 {
		return nil
	}
	return []Finding{{
		Code: KeylessRecords, Severity: Warning, Count: e.census.rowless[keyless].count,
		Problem: fmt.Sprintf("The log has %s with no key. Such a record is in no row, and compaction may drop it.", plural(e.census.rowless[keyless].count, "record")),
		Cure:    "Have the producer set a key. Debezium sends none for a table without a primary key: add one, or set message.key.columns.",
	}}
}

func (e *examination) backlog() []Finding {
	c := e.census
	if c.superseded < minBacklog || c.superseded <= c.records/2 {
		return nil
	}
	cure := e.CompactAdvice
	if _, ok := e.Log.(log.Compactor); ok {
		cure = "Compact the log: tabled compact " + e.Name
	}
	return []Finding{{
		Code: Backlog, Severity: Warning, Count: c.superseded,
		Problem: fmt.Sprintf("Of the %d records that every cold start reads, %d (%d%%) are superseded by later ones.", c.records, c.superseded, 100*c.superseded/c.records),
		Cure:    cure,
	}}
}

// sentence gives a clause its capital. One that ends in a command or a setting
// gets no full stop, which would be copied with it.
func sentence(clause string) string {
	if clause == "" {
		return ""
	}
	if clause[0] >= 'a' && clause[0] <= 'z' {
		clause = strings.ToUpper(clause[:1]) + clause[1:]
	}
	if strings.Contains(clause, "=") || strings.Contains(clause, "-admin ") || strings.Contains(clause, " --") {
		return clause
	}
	return clause + "."
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
