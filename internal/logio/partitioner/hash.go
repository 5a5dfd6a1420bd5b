package partitioner

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"math"
)

const murmur2Seed, murmur2Factor = 0x9747b28c, 0x5bd1e995

// Murmur2 is the default of Kafka's Java client.
func Murmur2(key string, partitions int) int {
	if partitions <= 1 {
		return 0
	}
	return int(murmur2(key)&math.MaxInt32) % partitions
}

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2(key string) uint32 {
	const seed, m = murmur2Seed, murmur2Factor
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := (uint32(key[0]) | uint32(key[1])<<8 | uint32(key[2])<<16 | uint32(key[3])<<24) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i := range len(key) {
			h ^= uint32(key[i]) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}

// librdkafka takes a key's CRC-32. It places an empty key at random, which no
// partitioner explains.
func librdkafka(key string, partitions int) int {
	return int(uint64(crc32.ChecksumIEEE([]byte(key))) % uint64(partitions))
}

// sarama takes the remainder of FNV-1a as a signed number, and then drops the sign.
func sarama(key string, partitions int) int {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key)) // it never fails
	remainder := int(int32(hash.Sum32())) % partitions
	return max(remainder, -remainder)
}

// kafkaJS1 is murmur2 with two slips: its products are rounded as JavaScript's
// numbers are, and a key's last bytes are mixed in twice, first as a padded word.
func kafkaJS1(key string, partitions int) int {
	scale := func(x uint32) uint32 { return uint32(int64(float64(int32(x)) * murmur2Factor)) }
	h := murmur2Seed ^ uint32(len(key))
	var word uint32
	for rest := key; rest != ""; {
		var padded [4]byte
		rest = rest[copy(padded[:], rest):]
		word = binary.LittleEndian.Uint32(padded[:])
		k := scale(word)
		h = scale(h) ^ scale(k^k>>24)
	}
	if len(key)%4 != 0 {
		h = scale(h ^ word)
	}
	h = scale(h ^ h>>13)
	return int((h^h>>15)&math.MaxInt32) % partitions
}
