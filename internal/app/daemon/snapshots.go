package daemon

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/tabled/tabled/internal/app/backend"
	"github.com/tabled/tabled/internal/app/catalog"
)

// snapshotFlags are the schedule of snapshots.
type snapshotFlags struct {
	to    string
	every time.Duration
	keep  int
}

func (f *snapshotFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.to, "snapshot-to", "", "write snapshots of each table to `WHERE`: a directory or s3://bucket/prefix")
	flags.DurationVar(&f.every, "snapshot-every", time.Hour, "write a table's snapshot when its newest is `D` old")
	flags.IntVar(&f.keep, "snapshot-keep", 3, "keep the newest `N` snapshots of each table, or all for 0")
}

func (f *snapshotFlags) resolve(flags *pflag.FlagSet) (s catalog.Schedule, err error) {
	switch {
	case !flags.Changed("snapshot-to") && (flags.Changed("snapshot-every") || flags.Changed("snapshot-keep")):
		return s, errors.New("snapshots have a schedule and no place; give --snapshot-to")
	case f.every < time.Second || f.keep < 0:
		return s, errors.New("--snapshot-every takes 1s or more, and --snapshot-keep 0 or more")
	case flags.Changed("snapshot-to"):
		s.To, err = backend.SnapshotStore(f.to)
	}
	s.Every, s.Keep = f.every, f.keep
	return s, err
}
