// Package tutorial has only a test, which executes docs/tutorial.md.
package tutorial
