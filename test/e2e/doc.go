// Package e2e tests the built binary as an operator would use it. The tests
// with the netns tag put each node on a machine of its own, and need root.
package e2e
