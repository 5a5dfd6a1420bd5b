package catalog

import "fmt"

// Explained adds to the error of a miss what [Reader.ExplainMiss] has said, on lines of its own.
func Explained(miss error, explanation string) error {
	if explanation == "" {
		return miss
	}
	return fmt.Errorf("%w\n%s", miss, explanation)
}
