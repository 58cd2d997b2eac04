// Package replica keeps a copy of one Go value on every node of a group.
//
// Write a command type and an Apply method, and call [Open]. A command that is
// submitted at any replica is applied at all of them in the same order, and its
// result comes back to the caller. A refusal, such as an overdraft, is a result
// like any other; an error means that something went wrong with the group.
//
// For several command types, each with its own result and with errors as refusals,
// define them in a [CommandSet] and open a [Service]. A state that is a [TimerHandler]
// acts when time passes. Package replicatest runs a group in a test.
//
// Apply must depend on nothing but the state and the command: not on a clock, a
// random number, the iteration order of a map or the capacity of a slice. Replicas
// compare their states, and one that differs stops with [tomcast.ErrDiverged].
//
// # Plain types
//
// Commands and results, and the state unless it is a [Snapshotter], are made of
// booleans, numbers, strings, slices, arrays, maps, pointers, structs of exported
// fields, [time.Time], [OrderedMap], and structs that marshal themselves as binary or text.
// Shared pointers and maps, cycles, overlapping slices and time zones are preserved.
//
// What would not be restored with the same behaviour is refused with [ErrType] and
// the name of the field: a type by Open, and a value when it is encoded. Examples
// are an interface, a pointer to an element of a slice, and a value that does not
// unmarshal to what was marshalled.
//
// Fields are matched by name, so they may be added and reordered. A field tagged
// `replica:"Name"` is stored under that name, and one tagged `replica:"-"` is not stored.
package replica
