package main

import "iter"

// packedRecords holds records without pointers, so that the collector charges
// no contender for the benchmark's own data.
type packedRecords struct {
	data []byte
	ends []int // of each key and each value in turn, after a leading zero
}

// packRecords takes the first records of a sequence.
func packRecords(writes iter.Seq[write], limit int) *packedRecords {
	p := &packedRecords{ends: make([]int, 1, 2*limit+1)}
	for w := range writes {
		if p.len() == limit {
			break
		}
		if p.data == nil {
			p.data = make([]byte, 0, limit*(len(w.key)+len(w.value)))
		}
		p.data = append(append(p.data, w.key...), w.value...)
		p.ends = append(p.ends, len(p.data)-len(w.value), len(p.data))
	}
	return p
}

func (p *packedRecords) len() int { return len(p.ends) / 2 }

func (p *packedRecords) at(i int) (key, value []byte) {
	return p.data[p.ends[2*i]:p.ends[2*i+1]], p.data[p.ends[2*i+1]:p.ends[2*i+2]]
}
