// Package partitioner knows the common clients' partitioners, and learns from a
// log's keys which of them its producers use.
//
// A partitioner explains a record if it gives the record's key the partition that
// the record is in. [Candidates] are tried on records until only those are left
// that explain them all. A [Learner] does that for a sample of a log.
package partitioner

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tabled/tabled/log"
)

const (
	// Auto asks for the partitioner to be learnt.
	Auto = "auto"
	// Mixed is the routing of a log that no partitioner explains.
	Mixed = "mixed"
	java  = "java"
)

// others are the partitioners beside a log's own, the commonest first.
var others = []log.Partitioner{
	{Name: "crc32", Partition: librdkafka},
	{Name: "fnv1a", Partition: sarama},
	{Name: "kafkajs1", Partition: kafkaJS1},
	{Name: "murmur3", Partition: pulsarMurmur3},
	{Name: "pulsar-go", Partition: pulsarGo},
	{Name: "boost", Partition: pulsarBoost},
}

// Names returns what a [log.Partitioner] without a function may be named.
func Names() []string {
	names := []string{Auto, java}
	for _, p := range others {
		names = append(names, p.Name)
	}
	return names
}

// IsAuto reports whether p is to be learnt.
func IsAuto(p log.Partitioner) bool { return p.Partition == nil && (p.Name == "" || p.Name == Auto) }

// Check returns why p cannot be used, or nil.
func Check(p log.Partitioner) error {
	if p.Partition == nil && p.Name != "" && !slices.Contains(Names(), p.Name) {
		return fmt.Errorf("%.40q is not a partitioner; give one of %s", p.Name, strings.Join(Names(), ", "))
	}
	return nil
}

// Candidates are the partitioners that a log may have. A tie goes to the earlier.
type Candidates []log.Partitioner

// Set is some of the [Candidates], a bit for each.
type Set uint32

// For returns the candidates of a log: all that are known, or only the chosen
// one, which must have passed [Check].
func For(lg log.Log, chosen log.Partitioner) Candidates {
	if own := chosen.Partition; own != nil {
		// Narrow lends its keys, and a caller's function may keep one.
		lent := func(key string, partitions int) int { return own(strings.Clone(key), partitions) }
		return Candidates{{Name: "own " + strconv.Quote(chosen.Name), Partition: lent}}
	}
	route := func(key string, partitions int) int { return lg.Route(key, partitions) }
	all := append(Candidates{{Name: java, Partition: route}}, others...)
	return slices.DeleteFunc(all, func(p log.Partitioner) bool { return !IsAuto(chosen) && p.Name != chosen.Name })
}

// All returns the set of every candidate.
func (c Candidates) All() Set { return 1<<len(c) - 1 }

// String lists the names, and so tells what the bits of a stored [Set] mean.
func (c Candidates) String() string {
	names := make([]string, len(c))
	for i, p := range c {
		names[i] = p.Name
	}
	return strings.Join(names, ",")
}

// First returns the candidate that wins in a set, which must not be empty.
func (c Candidates) First(s Set) log.Partitioner { return c[bits.TrailingZeros32(uint32(s))] }

// Narrow returns those of s that explain some records of one partition. Tombstones
// count, since a misplaced one can hide a later write.
func (c Candidates) Narrow(s Set, records []log.Record, partition, partitions int) Set {
	if partitions == 1 {
		return s
	}
	for i, p := range c {
		for n := 0; n < len(records) && s&(1<<i) != 0; n++ {
			// A view does this for every record, so the key is not copied.
			if key := records[n].Key; key != nil && p.Partition(unsafe.String(unsafe.SliceData(key), len(key)), partitions) != partition {
				s &^= 1 << i
			}
		}
	}
	return s
}

// Without returns s without the candidates that another list has ruled out, where
// left is what remains of that list.
func (c Candidates) Without(s Set, other Candidates, left Set) Set {
	for j, q := range other {
		if i := slices.IndexFunc(c, func(p log.Partitioner) bool { return p.Name == q.Name }); i >= 0 && left&(1<<j) == 0 {
			s &^= 1 << i
		}
	}
	return s
}
