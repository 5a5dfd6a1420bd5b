package partitioner

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/spaolacci/murmur3"
)

// pulsarMurmur3 is Murmur3_32Hash, on which all of Pulsar's clients agree.
func pulsarMurmur3(key string, partitions int) int {
	hash := murmur3.New32()
	_, _ = hash.Write([]byte(key)) // it never fails
	return int(hash.Sum32()&math.MaxInt32) % partitions
}

// pulsarGo is the Go client's JavaStringHash, which unlike Java's hashes bytes and
// keeps the sign bit.
func pulsarGo(key string, partitions int) int {
	var hash uint32
	for i := range len(key) {
		hash = 31*hash + uint32(key[i])
	}
	return int(uint64(hash) % uint64(partitions))
}

// pulsarBoost is the C++ client's BoostHash, as Boost has it from 1.82 on 64 bits.
func pulsarBoost(key string, partitions int) int {
	const golden, goldenSquared = 0x9e3779b97f4a7c15, 0xdf442d22ce4859b9
	mix := func(x uint64) uint64 {
		high, low := bits.Mul64(x, goldenSquared)
		return high ^ low
	}
	salt := mix(golden)
	hash := salt ^ uint64(len(key))
	for taken := 8; taken == 8; key = key[taken:] { // the last word is short, or empty
		var word [8]byte
		taken, salt = copy(word[:], key), salt+golden
		hash ^= mix(binary.LittleEndian.Uint64(word[:]) + salt)
	}
	return int(mix(hash+salt)&math.MaxInt32) % partitions
}
