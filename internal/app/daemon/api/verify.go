package api

import (
	"github.com/tabled/tabled/log"
	"github.com/tabled/tabled/table"
)

// MaxDifferences bounds the keys that a [Verification] lists.
const MaxDifferences = 100_000

// Verification answers GET /v1/tables/T/verify.
type Verification struct {
	Position    log.Position `json:"position" doc:"Where the view and the log were compared."`
	Rows        int64        `json:"rows" doc:"How many rows the log has there."`
	Differing   int64        `json:"differing" doc:"How many keys differ. Zero means that the view is right."`
	Differences []Difference `json:"differences" nullable:"false" doc:"The first of them, in key order."`
}

// Difference is a key whose row in the view is not the log's.
type Difference struct {
	Key
	View *log.EventID `json:"view,omitempty" doc:"The row's version in the view, unless it is absent there."`
	Log  *log.EventID `json:"log,omitempty" doc:"The row's version in the log, unless it is absent there."`
}

// VerificationOf returns the body that tells of v.
func VerificationOf(v table.Verification) Verification {
	body := Verification{Position: v.Position, Rows: v.Rows, Differing: v.Differing, Differences: []Difference{}}
	for _, d := range v.Differences {
		body.Differences = append(body.Differences, Difference{KeyOf(d.Key), d.View, d.Log})
	}
	return body
}

// Decode is the reverse of [VerificationOf].
func (v Verification) Decode() (table.Verification, error) {
	result := table.Verification{Position: v.Position, Rows: v.Rows, Differing: v.Differing}
	for _, d := range v.Differences {
		key, err := d.Decode()
		if err != nil {
			return table.Verification{}, err
		}
		result.Differences = append(result.Differences, table.Difference{Key: key, View: d.View, Log: d.Log})
	}
	return result, nil
}
