//go:build !unix

package main

import "log"

func main() { log.Fatal("wallet pauses its workers with SIGSTOP, which this system lacks") }
