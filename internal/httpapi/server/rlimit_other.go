//go:build !unix

package server

import "math"

func getOpenFileLimit() int64 { return math.MaxInt32 }
