// Package panics keeps a panic in a function that we were given from ending the
// process.
package panics

import "fmt"

// Catch, when deferred, turns a panic into the caller's error.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it panicked: %v", cause)
	}
}
