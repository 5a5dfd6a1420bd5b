package framing

import "errors"

// Placeholder is what Debezium sends, by default, for a large value that an update
// left alone.
const Placeholder = "__debezium_unavailable_value"

// The faults of a Debezium topic that the doctor tells from the others. They are
// in the errors that the mapping returns; a stored row keeps only the text.
var (
	ErrTruncated   = errors.New("the table was truncated")
	ErrNullKey     = errors.New("a delete's key has a null column")
	ErrPlaceholder = errors.New("the placeholder of an unchanged TOAST or LOB value")
)
