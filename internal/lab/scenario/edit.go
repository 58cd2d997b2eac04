package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
)

// Changes from a flag or a form use the file parser, so they get the same validation.

func newScalarNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func (s *Scenario) applyEdit(change func(*parser)) error {
	p := parser{Scenario: *s}
	change(&p)
	if p.err == nil {
		*s = p.Scenario
	}
	return p.err
}

// SetRuleAndLinks changes the rule and the kind of links. An empty string keeps the current value.
func (s *Scenario) SetRuleAndLinks(rule, links string) error {
	return s.applyEdit(func(p *parser) {
		p.parseRuleAndLinks(newScalarNode(cmp.Or(rule, s.Rule.Name)), newScalarNode(cmp.Or(links, s.Links())))
	})
}

// UpdateFields holds the unvalidated form fields of an update.
type UpdateFields struct {
	Name     string `json:"name"`
	By       string `json:"by"`
	Deposit  string `json:"deposit"`
	Interest string `json:"interest"`
}

// AddManualUpdate adds an update that is due at the given tick, and returns its name.
func (s *Scenario) AddManualUpdate(u UpdateFields, at int) (string, error) {
	if len(s.Updates) == MaxUpdates {
		return "", fmt.Errorf("too many updates: the limit is %d", MaxUpdates)
	}
	fields := &yaml.Node{Kind: yaml.MappingNode}
	for _, text := range []string{"name", u.Name, "by", u.By, "at", strconv.Itoa(min(at, maxTicks)), "deposit", u.Deposit, "interest", u.Interest, "manual", "true"} {
		fields.Content = append(fields.Content, newScalarNode(text))
	}
	if err := s.applyEdit(func(p *parser) { p.parseUpdate(fields) }); err != nil {
		return "", err
	}
	return s.Updates[len(s.Updates)-1].Name, nil
}

// ReplaceSchedule sets the schedule, and removes the manual updates that it does not
// issue. An update that a delay names is kept, so that the scenario stays valid.
func (s *Scenario) ReplaceSchedule(schedule []Step) {
	s.Schedule = schedule
	s.Variation = true
	s.Updates = slices.DeleteFunc(slices.Clone(s.Updates), func(u Update) bool {
		isIssued := slices.ContainsFunc(schedule, func(step Step) bool { return step.Update == u.Name })
		hasDelay := slices.ContainsFunc(s.Delays, func(delay Delay) bool { return delay.Update == u.Name })
		return u.Manual && !isIssued && !hasDelay
	})
}

// ParseStep reads one step of a schedule for this scenario.
func (s *Scenario) ParseStep(text string) (Step, error) {
	p := parser{Scenario: *s}
	p.Schedule = nil
	p.parseStep(newScalarNode(text))
	return p.Schedule[0], p.err
}
