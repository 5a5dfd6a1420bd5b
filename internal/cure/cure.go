// Package cure holds the advice to set an option, which the library and the
// command line spell differently. An error ends with one of these, wrapped, so
// that the command can tell it from a user's text that reads the same.
package cure

import (
	"errors"
	"strings"
)

// The cures, as the library spells them.
var (
	ErrRawKeys       = errors.New("set RawKeys")
	ErrRegistry      = errors.New("give the registry's URL")
	ErrTrustEncoding = errors.New("vouch for them with TrustEncoding")
)

// MayCreateTopic starts the one warning about a Pulsar log that the command prints
// whenever it opens the log.
const MayCreateTopic = "this broker may create a topic when asked about it"

var flags = map[error]string{
	ErrRawKeys:       "give --raw-keys",
	ErrRegistry:      "give --registry URL",
	ErrTrustEncoding: "vouch for them with the parameter trust-encoding=on in --log",
}

// AsFlag returns err with its cure, if it has one, as the command line spells it.
// The result matches all that err does.
func AsFlag(err error) error {
	if err == nil {
		return nil
	}
	for cure, flag := range flags {
		if !errors.Is(err, cure) {
			continue
		}
		if fault, ok := strings.CutSuffix(err.Error(), cure.Error()); ok {
			return &flagError{fault + flag, err}
		}
	}
	return err
}

type flagError struct {
	text string
	err  error
}

func (e *flagError) Error() string { return e.text }
func (e *flagError) Unwrap() error { return e.err }
