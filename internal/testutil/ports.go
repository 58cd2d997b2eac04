package testutil

import (
	"fmt"
	"net"
	"testing"
)

// This range is above the wallet example's ports and below the ephemeral ports,
// which an outgoing connection could take while a node restarts.
const firstPort, lastPort = 20000, 31999

// ReserveAddress returns a loopback TCP address that no other caller gets, in this
// process or another, until the test ends.
func ReserveAddress(t testing.TB) string {
	t.Helper()
	return fmt.Sprint("127.0.0.1:", ReservePorts(t, 1))
}

// ReservePorts is [ReserveAddress] for count consecutive ports, and returns the first.
func ReservePorts(t testing.TB, count int) int {
	t.Helper()
	reservedCount := 0
	for port := firstPort; port <= lastPort; port++ {
		reservedCount++
		if !reservePort(t, port) {
			reservedCount = 0
		}
		if reservedCount == count {
			return port - count + 1
		}
	}
	t.Fatalf("no %d consecutive ports from %d to %d are free", count, firstPort, lastPort)
	return 0
}

// reservePort binds the UDP port of the same number, since the TCP port must stay free for the caller.
func reservePort(t testing.TB, port int) bool {
	address := fmt.Sprint("127.0.0.1:", port)
	reservation, err := net.ListenPacket("udp", address)
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = reservation.Close() })
	probe, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	RequireNoError(t, probe.Close())
	return true
}
