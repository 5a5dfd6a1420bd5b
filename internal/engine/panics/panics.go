// Package panics keeps a panic in a function that we were given from ending the
// process.
package panics

import "fmt"

// Catch turns a panic into the caller's error, when it is deferred.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it panicked: %v", cause)
	}
}
