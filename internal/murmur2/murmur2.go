// Package murmur2 routes keys to partitions as Kafka's Java client does.
package murmur2

// Partition returns the partition, below partitions, of key.
func Partition(key string, partitions int) int {
	if partitions <= 1 {
		return 0
	}
	return int(sum(key)&0x7fffffff) % partitions
}

// sum is the 32-bit MurmurHash2 with Kafka's seed.
func sum(key string) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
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
