//go:build linux

package main

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestForward_AppliesLinkShape(t *testing.T) {
	const unblockTime = 5 * time.Second
	for name, test := range map[string]struct {
		shape    linkShape
		expected time.Duration
	}{
		"unshaped": {linkShape{}, 0},
		"delayed":  {linkShape{delay: 35 * time.Millisecond}, 35 * time.Millisecond},
		"1 Mbit/s": {linkShape{bytesPerSecond: 125_000}, time.Second},
		"blocked":  {linkShape{blocked: true}, unblockTime},
	} {
		synctest.Test(t, func(t *testing.T) {
			sender, source := net.Pipe()
			destination, receiver := net.Pipe()
			defer sender.Close()
			var shape atomic.Pointer[linkShape]
			shape.Store(&test.shape)
			defer time.AfterFunc(unblockTime, func() { shape.Store(new(linkShape)) }).Stop()
			go forward(t.Context(), source, destination, &shape)

			start := time.Now()
			go func() { _, _ = sender.Write(make([]byte, 125_000)) }()
			_, err := io.ReadFull(receiver, make([]byte, 125_000))
			if elapsed := time.Since(start); err != nil || (elapsed-test.expected).Abs() > 10*time.Millisecond {
				t.Errorf("%s: the transfer took %v with error %v, expected %v", name, elapsed, err, test.expected)
			}
		})
	}
}
