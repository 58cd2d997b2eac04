// Package xslices holds the slice functions that package slices lacks.
package xslices

import "slices"

// AppendDoubling is like append, but doubles the capacity of a full slice. The
// built-in grows a long slice by a quarter, and so copies each item about four
// times as often.
func AppendDoubling[S ~[]T, T any](s S, items ...T) S {
	if len(s)+len(items) > cap(s) {
		s = slices.Grow(s, len(s)+len(items))
	}
	return append(s, items...)
}
