//go:build !linux

package server

import "syscall"

func limitUnsentBytes(_, _ string, _ syscall.RawConn) error { return nil }
