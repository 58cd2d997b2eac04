//go:build js && wasm

// Command wasm exposes the lab's API to the web worker of the static site, as the
// global functions labMenu() and labHandle(requestJSON, onMessageJSON).
package main

import (
	"context"
	"syscall/js"

	"github.com/tomcast/tomcast/internal/lab/api"
)

func main() {
	js.Global().Set("labMenu", js.FuncOf(func(js.Value, []js.Value) any { return string(api.EncodeMenu()) }))
	js.Global().Set("labHandle", js.FuncOf(func(_ js.Value, args []js.Value) any {
		requestJSON, onMessageJSON := args[0], args[1]
		// The page cancels a search by terminating its worker.
		api.Handle(context.Background(), []byte(requestJSON.String()), func(message []byte) { onMessageJSON.Invoke(string(message)) })
		return nil
	}))
	select {} // the functions stay callable while main is running
}
