package main

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"
)

// standardRecords is the full size of the standard workloads, unique and churn.
const standardRecords = 2_000_000

// All but churn and Debezium's differ from unique in one respect.
var workloads = map[string]workload{
	"unique":         {records: standardRecords, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey},
	"churn":          {records: standardRecords, writes: 5, partitions: 8, valueBytes: 100, key: numberedKey},
	"zstd":           {records: standardRecords, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey, zstd: true},
	"unbatched":      {records: standardRecords, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey, unbatched: true},
	"uuid":           {records: standardRecords, writes: 1, partitions: 8, valueBytes: 100, key: uuidKey},
	"sequential":     {records: standardRecords, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey, inOrder: true},
	"2kB-values":     {records: standardRecords / 10, writes: 1, partitions: 8, valueBytes: 2000, key: numberedKey},
	"one-partition":  {records: standardRecords, writes: 1, partitions: 1, valueBytes: 100, key: numberedKey},
	"256-partitions": {records: standardRecords, writes: 1, partitions: 256, valueBytes: 100, key: numberedKey},
	debeziumJSON:     {records: standardRecords, writes: 1, partitions: 8, event: customer.jsonEvent},
	debeziumAvro:     {records: standardRecords, writes: 1, partitions: 8, event: customer.avroEvent},
	"small":          {records: standardRecords / 100, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey},
	"ten-million":    {records: standardRecords * 5, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey},
	"ten-a-key":      {records: standardRecords * 10, writes: 10, partitions: 8, valueBytes: 100, key: numberedKey},
	"huge":           {records: standardRecords * 50, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey},
	"large":          {records: standardRecords * 10, writes: 1, partitions: 8, valueBytes: 100, key: numberedKey},
}

// workload is the shape of a topic, which is not yet compacted.
type workload struct {
	records    int
	writes     int // of each key
	partitions int
	valueBytes int
	key        func(id int) []byte
	inOrder    bool // keys ascend
	zstd       bool // on Kafka
	unbatched  bool // on Kafka, each record is a batch
	// event, unless nil, gives the records in place of key and valueBytes.
	event func(customer) (key, value []byte)
}

func numberedKey(id int) []byte { return fmt.Appendf(nil, "user-%015d", id) }

// uuidKey returns the text of a random UUID, always the same for an id.
func uuidKey(id int) []byte {
	u := sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(id)))
	u[6], u[8] = u[6]&0x0f|0x40, u[8]&0x3f|0x80
	return fmt.Appendf(nil, "%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:16])
}

// resized returns w as it is when a standard workload has that many records.
// Zero means the full size.
func (w workload) resized(records int) workload {
	if records > 0 {
		w.records = int(int64(w.records) * int64(records) / standardRecords)
	}
	return w
}

func (w workload) keys() int { return max(1, w.records/w.writes) }

func (w workload) String() string {
	return fmt.Sprintf("%d records, %d keys, %d partitions", w.keys()*w.writes, w.keys(), w.partitions)
}

// write is one record of a workload.
type write struct {
	key, value []byte
	last       bool // of its key
	// rowKey and rowValue are what a table makes of it.
	rowKey, rowValue []byte
}

// all yields the same records at every call: passes over all keys, each pass
// in a new random order unless they ascend.
func (w workload) all() iter.Seq[write] {
	return func(yield func(write) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		ids := make([]int32, w.keys())
		for i := range ids {
			ids[i] = int32(i)
		}
		for pass := 1; pass <= w.writes; pass++ {
			if !w.inOrder {
				random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
			}
			for _, id := range ids {
				next := write{last: pass == w.writes}
				if w.event == nil {
					next.key, next.value = w.key(int(id)), jsonValue(random, int(id), pass, w.valueBytes)
					next.rowKey, next.rowValue = next.key, next.value
				} else {
					c := newCustomer(random, int(id))
					next.key, next.value = w.event(c)
					next.rowKey, next.rowValue = c.row()
				}
				if !yield(next) {
					return
				}
			}
		}
	}
}

// jsonValue fills the size with random letters, so that a store's compression
// gains no more than it would on real rows.
func jsonValue(random *rand.Rand, id, revision, size int) []byte {
	value := fmt.Appendf(make([]byte, 0, size), `{"id":%d,"revision":%d,"balance":%d,"active":%t,"name":"`,
		id, revision, random.IntN(1_000_000), random.IntN(2) == 0)
	for len(value) < size-2 {
		value = append(value, byte('a'+random.IntN(26)))
	}
	return append(value, `"}`...)
}

// digest sums up a table's rows, in any order. Peer.java has its twin.
type digest struct {
	Rows int64  `json:"rows"`
	Sum  uint64 `json:"sum"`
}

func (d *digest) add(key, value []byte) {
	row := binary.BigEndian.AppendUint32(make([]byte, 0, 256), uint32(len(key)))
	sum := sha256.Sum256(append(append(row, key...), value...))
	d.Rows++
	d.Sum += binary.BigEndian.Uint64(sum[:])
}

func (d digest) String() string { return fmt.Sprintf("%d rows with the digest %016x", d.Rows, d.Sum) }
