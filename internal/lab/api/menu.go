package api

import (
	"github.com/tomcast/tomcast/internal/lab/rules"
	"github.com/tomcast/tomcast/internal/lab/scenario"
)

type menu struct {
	Scenarios []menuItem   `json:"scenarios"`
	Rules     []rules.Rule `json:"rules"`
}

type menuItem struct {
	Name  string `json:"name"`
	Title string `json:"title"`
}

// EncodeMenu returns the built-in scenarios and the rules, as JSON.
func EncodeMenu() []byte {
	result := menu{Rules: rules.All()}
	for name, s := range scenario.Builtins() {
		result.Scenarios = append(result.Scenarios, menuItem{name, s.Title})
	}
	return encodeJSON(result)
}
