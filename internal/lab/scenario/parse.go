package scenario

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/rules"
)

const maxNameLength = 24

// Parse reads a scenario file. Every error is a [*LineError].
func Parse(data []byte) (*Scenario, error) {
	if len(data) > MaxFileBytes {
		return nil, &LineError{Problem: fmt.Sprintf("a scenario may take at most %d KiB", MaxFileBytes>>10)}
	}
	var documents []yaml.Node
	if err := yaml.Load(data, &documents, yaml.WithAllDocuments()); err != nil {
		if loadErr, ok := errors.AsType[*yaml.LoadError](err); ok {
			return nil, explainSyntaxError(data, loadErr)
		}
		return nil, &LineError{Problem: "not valid YAML: " + err.Error()}
	}
	switch {
	case len(documents) == 0 || len(documents[0].Content) == 0:
		return nil, &LineError{1, `the scenario is empty: it needs "processes" and "updates"`}
	case len(documents) > 1:
		return nil, &LineError{documents[1].Line, "a file holds one scenario, but --- starts another"}
	}
	var p parser
	p.parseScenario(documents[0].Content[0])
	if p.err != nil {
		return nil, p.err
	}
	return &p.Scenario, nil
}

// explainSyntaxError first checks for artifacts of pasted text (code fences, tabs and
// no-break spaces), which the YAML library reports only as a generic syntax error.
func explainSyntaxError(data []byte, loadErr *yaml.LoadError) *LineError {
	lines := strings.Split(string(data), "\n")
	for i, line := range lines[:min(loadErr.Mark.Line, len(lines))] {
		line = strings.TrimLeft(line, " ")
		switch {
		case strings.HasPrefix(line, "```"):
			return &LineError{i + 1, "remove the lines of ```, which are not YAML"}
		case i+1 == loadErr.Mark.Line && strings.HasPrefix(line, "\t"):
			return &LineError{i + 1, "indent with spaces, not tabs"}
		case strings.Contains(line, ":\u00a0") || strings.Contains(line, "-\u00a0") || strings.HasPrefix(line, "\u00a0"):
			return &LineError{i + 1, "this line has a no-break space, as text pasted from a PDF may: type its spaces again"}
		}
	}
	return &LineError{loadErr.Mark.Line, "not valid YAML: " + loadErr.Message}
}

type parser struct {
	nodeReader
	Scenario
}

func (p *parser) parseScenario(node *yaml.Node) {
	fields := p.readMapping(node, "a scenario", "title", "about", "variation", "processes!", "balance", "rule", "links", "delay",
		"updates!", "delays", "crashes", "exclusions", "view-change-after", "schedule")
	if p.err != nil {
		return
	}
	p.Title = p.readText(fields["title"], "title", 100)
	p.About = p.readText(fields["about"], "about", 2000)
	p.Variation = p.readBool(fields["variation"], "variation")
	p.Balance = p.readCents(fields["balance"], "balance", 1000_00)
	p.parseRuleAndLinks(fields["rule"], fields["links"])
	p.Delay = p.readInteger(fields["delay"], "delay", 1, maxTicks)
	if node := fields["view-change-after"]; node != nil {
		p.ViewChangeAfter = p.readInteger(node, "view-change-after", 1, maxTicks)
	}
	p.parseProcesses(fields["processes"])
	for _, node := range p.readList(fields["updates"], "updates", MaxUpdates) {
		p.parseUpdate(node)
	}
	for _, node := range p.readList(fields["delays"], "delays", maxDelays) {
		p.parseDelay(node)
	}
	p.Crashes = p.parseFaults(fields["crashes"], "crashes", "a crash")
	p.Exclusions = p.parseFaults(fields["exclusions"], "exclusions", "an exclusion")
	for _, node := range p.readList(fields["schedule"], "steps", MaxSteps) {
		p.parseStep(node)
	}
}

func (p *parser) parseRuleAndLinks(rule, links *yaml.Node) {
	p.Rule, _ = rules.Find(p.readChoice(rule, "rule", rules.Names()))
	p.Reorder = p.readChoice(links, "kind of links", []string{"ordered", "reorder"}) == "reorder"
}

var processIDPattern = regexp.MustCompile(`^[Pp]?\d+$`)

func (p *parser) parseProcesses(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode {
		p.Processes = make([]Process, p.readInteger(node, "processes, unless a list of names,", 1, MaxProcesses))
		return
	}
	for i, node := range p.readList(node, "processes", MaxProcesses) {
		fields := map[string]*yaml.Node{"name": node}
		if node.Kind != yaml.ScalarNode {
			fields = p.readMapping(node, "a process", "name", "clock")
		}
		name := p.readText(fields["name"], "a process's name", maxNameLength)
		switch {
		case name == fmt.Sprintf("P%d", i+1):
			name = ""
		case processIDPattern.MatchString(name):
			p.recordError(node, "this process is P%d, so it cannot be named %q", i+1, name)
		case name != "" && slices.ContainsFunc(p.Processes, func(q Process) bool { return q.Name == name }):
			p.recordError(node, "two processes are named %q", name)
		}
		p.Processes = append(p.Processes, Process{name, clock.Time(p.readInteger(fields["clock"], "clock", 0, maxTicks))})
	}
	if len(p.Processes) == 0 {
		p.recordError(node, "a scenario needs at least one process")
	}
}

// parseProcessReference reads a reference to a process: "P2", "2" or its name.
func (p *parser) parseProcessReference(node *yaml.Node) clock.ProcessID {
	if node == nil {
		return 0
	}
	return p.resolveProcess(node, p.readText(node, "a process", maxValueLength))
}

func (p *parser) resolveProcess(node *yaml.Node, value string) clock.ProcessID {
	var valid []string
	for i, process := range p.Processes {
		names := []string{fmt.Sprintf("P%d", i+1)}
		if process.Name != "" {
			names = append(names, process.Name)
		}
		if slices.Contains(names, value) || value == strconv.Itoa(i+1) {
			return clock.ProcessID(i + 1)
		}
		valid = append(valid, names...)
	}
	p.recordError(node, "%s", formatUnknownValue("process", value, valid))
	return 0
}

func (p *parser) parseUpdate(node *yaml.Node) {
	fields := p.readMapping(node, "an update", "name!", "by!", "at", "deposit", "interest", "manual")
	u := Update{
		Name:     p.readText(fields["name"], "an update's name", maxNameLength),
		By:       p.parseProcessReference(fields["by"]),
		At:       p.readInteger(fields["at"], "at", 0, maxTicks),
		Deposit:  p.readCents(fields["deposit"], "deposit", 0),
		Interest: p.readRate(fields["interest"]),
		Manual:   p.readBool(fields["manual"], "manual"),
	}
	switch {
	case u.Name == "":
		p.recordError(node, `an update needs "name"`)
	case p.UpdateIndex(u.Name) >= 0:
		p.recordError(node, "two updates are named %q", u.Name)
	case fields["deposit"] != nil && fields["interest"] != nil:
		p.recordError(node, "an update is a deposit or interest, not both")
	}
	p.Updates = append(p.Updates, u)
}

func (p *parser) resolveUpdate(node *yaml.Node, name string) string {
	if p.UpdateIndex(name) < 0 {
		var valid []string
		for _, u := range p.Updates {
			valid = append(valid, u.Name)
		}
		p.recordError(node, "%s", formatUnknownValue("update", name, valid))
	}
	return name
}

func (p *parser) parseDelay(node *yaml.Node) {
	fields := p.readMapping(node, "a delay", "from", "to", "update", "ticks!")
	d := Delay{From: p.parseProcessReference(fields["from"]), To: p.parseProcessReference(fields["to"]), Ticks: p.readInteger(fields["ticks"], "ticks", 1, maxTicks)}
	if fields["update"] != nil {
		d.Update = p.resolveUpdate(fields["update"], p.readText(fields["update"], "update", maxValueLength))
	}
	var issuer clock.ProcessID
	if i := p.UpdateIndex(d.Update); i >= 0 {
		issuer = p.Updates[i].By
	}
	switch {
	case d.From != 0 && issuer != 0 && d.From != issuer:
		p.recordError(node, "this delay matches no message: %s comes from P%d", d.Update, issuer)
	case d.To != 0 && (d.To == d.From || d.To == issuer):
		p.recordError(node, "this delay matches no message: P%d sends nothing to itself", d.To)
	}
	p.Delays = append(p.Delays, d)
}

func (p *parser) parseFaults(list *yaml.Node, key, itemDescription string) (faults []Fault) {
	for _, node := range p.readList(list, key, MaxProcesses) {
		fields := p.readMapping(node, itemDescription, "process!", "at!")
		faults = append(faults, Fault{p.parseProcessReference(fields["process"]), p.readInteger(fields["at"], "at", 0, maxTicks)})
	}
	return faults
}

var receiveStepPattern = regexp.MustCompile(`^(.+) receives (.+)/(\d{1,6})$`)

func (p *parser) parseStep(node *yaml.Node) {
	text := p.readText(node, "a step", maxValueLength)
	verb, rest, _ := strings.Cut(text, " ")
	step := Step{Line: node.Line}
	match := receiveStepPattern.FindStringSubmatch(text)
	switch {
	case verb == "issue":
		step.Action = ActionIssue
		step.Update = p.resolveUpdate(node, rest)
	case match != nil:
		step.Action = ActionReceive
		step.Process = p.resolveProcess(node, match[1])
		step.From = p.resolveProcess(node, match[2])
		step.Number, _ = strconv.Atoi(match[3])
	case verb == "crash":
		step.Action = ActionCrash
		step.Process = p.resolveProcess(node, rest)
	case verb == "exclude":
		step.Action = ActionExclude
		step.Process = p.resolveProcess(node, rest)
	case text == "change view":
		step.Action = ActionChangeView
	default:
		p.recordError(node, "%s", formatUnknownValue("step", text, []string{"issue m", "P2 receives P1/1", "crash P1", "exclude P1", "change view"}))
	}
	p.Schedule = append(p.Schedule, step)
}
