package scenario

import (
	"sync"
)

// builtinSummary is what is needed to recognize a built-in scenario and its variations.
type builtinSummary struct{ name, title, about, body string }

var getBuiltinSummaries = sync.OnceValue(func() (summaries []builtinSummary) {
	for name, s := range Builtins() {
		summaries = append(summaries, builtinSummary{name, s.Title, s.About, s.formatBody()})
	}
	return summaries
})

// formatBody returns the YAML of the keys that determine the run.
func (s *Scenario) formatBody() string {
	body := *s
	body.Title, body.About = "", ""
	body.Variation = false
	return string(body.YAML())
}

// FindBuiltin returns the name of the built-in scenario whose title and description s
// has, or "". isUnchanged reports whether s also has the same run.
func (s *Scenario) FindBuiltin() (name string, isUnchanged bool) {
	for _, builtin := range getBuiltinSummaries() {
		if builtin.title == s.Title && builtin.about == s.About {
			return builtin.name, builtin.body == s.formatBody()
		}
	}
	return "", false
}

// Caption returns the title and the description to show above the run. The author's
// text may be untrue of a variation, so it is then quoted as that of the original.
func (s *Scenario) Caption() (title, about string) {
	isVariation := s.Variation
	if name, isUnchanged := s.FindBuiltin(); name != "" {
		isVariation = !isUnchanged
	}
	title, about = s.Title, s.About
	if isVariation && title != "" {
		title = "Variation on “" + title + "”"
	}
	if isVariation && about != "" {
		about = "In the original: " + about
	}
	return title, about
}
