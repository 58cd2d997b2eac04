// Package linearizability has only tests, in which Porcupine checks the histories of a
// replicated register whose processes are killed and frozen.
package linearizability
