package redis

import "strings"

// matches reports whether text fits one of Redis's patterns, which have *, ?, [a-z], [^a] and \.
// It takes at most the product of their lengths in steps.
func matches(pattern, text string) bool {
	p, t, afterStar, retry := 0, 0, -1, 0
	for t < len(text) {
		if p < len(pattern) && pattern[p] == '*' {
			if p++; p == len(pattern) {
				return true
			}
			afterStar, retry = p, t
		} else if size, ok := matchByte(pattern[p:], text[t]); ok {
			p, t = p+size, t+1
		} else if afterStar >= 0 {
			retry++
			p, t = afterStar, retry
		} else {
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// matchByte sets a byte against the first element of a pattern, and returns that element's size.
func matchByte(pattern string, b byte) (size int, ok bool) {
	switch {
	case pattern == "":
		return 0, false
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	case pattern[0] != '[':
		return 1, pattern[0] == '?' || pattern[0] == b
	}
	i, negated := 1, strings.HasPrefix(pattern, "[^")
	if negated {
		i++
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		low, high := pattern[i], pattern[i]
		if low == '\\' && i+1 < len(pattern) {
			i++
			low, high = pattern[i], pattern[i]
		} else if i+2 < len(pattern) && pattern[i+1] == '-' {
			i += 2
			high = pattern[i]
		}
		ok = ok || min(low, high) <= b && b <= max(low, high)
	}
	return min(i+1, len(pattern)), ok != negated
}

// literalPrefix returns what all of a pattern's matches start with.
func literalPrefix(pattern string) string {
	var prefix []byte
	for i := 0; i < len(pattern) && !strings.ContainsRune("*?[", rune(pattern[i])); i++ {
		if pattern[i] == '\\' && i+1 < len(pattern) {
			i++
		}
		prefix = append(prefix, pattern[i])
	}
	return string(prefix)
}

func checkPatternSize(text []byte) error {
	if len(text) > maxPatternBytes {
		return errorf("ERR a pattern, channel, prefix or name is limited to %d bytes", maxPatternBytes)
	}
	return nil
}
