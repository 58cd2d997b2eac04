// Package grade tests a student's process, written in any language, over JSON lines.
// The grader acts as the network, so a seed determines every schedule.
package grade

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// Options configures [Grade].
type Options struct {
	Command []string
	Level   int // the highest to try, from 1 to 3
	Seed    uint64
	Runs    int           // schedules of each exercise
	Timeout time.Duration // for one reply
	// OnSlowStart, if set, is called with the remaining startup time when the first
	// reply takes longer than Timeout.
	OnSlowStart func(remaining time.Duration)
}

// Report is the result of grading. Grading stops at the first failure.
type Report struct {
	Passed      bool     `json:"passed"`
	LevelPassed int      `json:"level_passed"`
	Seed        uint64   `json:"seed"`
	Levels      []Level  `json:"levels"`
	Failure     *Failure `json:"failure,omitempty"`
}

// Level reports on one level.
type Level struct {
	Level     int         `json:"level"`
	Title     string      `json:"title"`
	Result    LevelResult `json:"result"`
	Schedules int         `json:"schedules"`
}

// LevelResult is the result of one level.
type LevelResult string

// The values of LevelResult.
const (
	LevelPassed LevelResult = "passed"
	LevelFailed LevelResult = "failed"
	LevelNotRun LevelResult = "not run"
)

var levelTitles = []string{"one simultaneous update each", "unequal clocks, several updates", "links that reorder"}

// Check names what a program got wrong.
type Check string

// The checks on the algorithm, and then those on the program.
const (
	Agreement      Check = "agreement"
	Completeness   Check = "completeness"
	Duplicate      Check = "duplicate"
	Integrity      Check = "integrity"
	ClockRule      Check = "clock"
	TimestampOrder Check = "timestamp-order"

	Runaway  Check = "runaway"
	Hang     Check = "hang"
	Crash    Check = "crash"
	Protocol Check = "protocol"
)

// Failure is the shortest failing run that was found.
type Failure struct {
	Check   Check  `json:"check"`
	Problem string `json:"problem"`
	Hint    string `json:"hint,omitempty"`
	// Input and Output are the last lines exchanged with a program that hung, crashed or
	// broke the protocol.
	Input  string `json:"input,omitempty"`
	Output string `json:"output,omitempty"`
	// Stderr is the tail of that program's standard error or, for other checks, of every
	// program's during the failing run.
	Stderr []string `json:"stderr,omitempty"`

	Trace *trace.Trace `json:"trace"`
}

// exercise is a group, its updates and its kind of links.
type exercise struct {
	updates      []int // how many each process issues
	clocks       []clock.Time
	simultaneous bool // all are issued before anything arrives
	reorder      bool
}

func (e exercise) String() string {
	links := "ordered"
	if e.reorder {
		links = "reorder"
	}
	return fmt.Sprintf("clocks start at %v, links: %s", e.clocks, links)
}

const maxGroupSize = 3 // of the largest exercise

// listExercises returns a level's exercises, smallest first, so that a failure is easy to read.
func listExercises(level int) []exercise {
	if level == 1 {
		return []exercise{
			{updates: []int{1, 1}, clocks: []clock.Time{0, 0}, simultaneous: true},
			{updates: []int{1, 1, 1}, clocks: []clock.Time{0, 0, 0}, simultaneous: true},
		}
	}
	all := []exercise{
		{updates: []int{1, 1}, clocks: []clock.Time{4, 0}},
		{updates: []int{1, 1}, clocks: []clock.Time{0, 4}},
		{updates: []int{2, 2}, clocks: []clock.Time{0, 0}},
		{updates: []int{1, 0, 1}, clocks: []clock.Time{9, 0, 8}}, // 10 sorts before 9 as text
		{updates: []int{3, 2, 2}, clocks: []clock.Time{2, 5, 0}},
	}
	for i := range all {
		all[i].reorder = level == 3
	}
	return all
}

type grader struct {
	Options
	programs []*program
}

// Grade runs one copy of the command for each process. The error is for a
// command that cannot start, or a context that ends.
func Grade(ctx context.Context, options Options) (*Report, error) {
	g := &grader{Options: options}
	defer g.stopPrograms()
	if err := g.startPrograms(ctx); err != nil {
		return nil, err
	}
	report := &Report{Seed: options.Seed}
	for i, title := range levelTitles[:options.Level] {
		level := Level{Level: i + 1, Title: title, Result: LevelNotRun}
		if report.Failure == nil {
			level.Result = LevelFailed
			report.Failure = g.gradeLevel(ctx, &level)
			if report.Failure == nil {
				level.Result = LevelPassed
				report.LevelPassed = level.Level
			}
		}
		report.Levels = append(report.Levels, level)
	}
	report.Passed = report.Failure == nil
	return report, ctx.Err()
}

func (g *grader) startPrograms(ctx context.Context) error {
	g.programs = nil
	for range maxGroupSize {
		p, err := startProgram(ctx, g.Options)
		if err != nil {
			return err
		}
		g.programs = append(g.programs, p)
	}
	return nil
}

func (g *grader) stopPrograms() {
	for _, p := range g.programs {
		p.stop()
	}
}

// collectStderr returns what the programs write to standard error during r. It replays r
// on new processes, because standard error has no marker for the start of a run.
func (g *grader) collectStderr(ctx context.Context, r *run) (lines []string) {
	g.stopPrograms()
	if !slices.ContainsFunc(g.programs, func(p *program) bool { return p.stderr.lines() != nil }) {
		return nil
	}
	if err := g.startPrograms(ctx); err != nil {
		return nil
	}
	g.replay(r.exercise, r.steps)
	g.stopPrograms()
	for i, p := range g.programs[:len(r.members)] {
		for _, line := range p.stderr.lines() {
			lines = append(lines, fmt.Sprintf("P%d: %s", i+1, line))
		}
	}
	return lines
}

func (g *grader) gradeLevel(ctx context.Context, level *Level) *Failure {
	random := rand.New(rand.NewPCG(g.Seed, uint64(level.Level)))
	for _, e := range listExercises(level.Level) {
		for range g.Runs {
			level.Schedules++
			r := g.runRandomSchedule(e, random)
			if r.failure != nil {
				r = g.shrink(r)
				r.failure.Trace = r.buildTrace()
				if !r.hasProgramFailure() && len(r.steps) > 0 {
					r.failure.Stderr = g.collectStderr(ctx, r)
				}
				return r.failure
			}
		}
	}
	return nil
}

// runRandomSchedule takes weighted random steps. Many bugs need one slow link or message,
// which a uniform choice rarely produces, so a third of each get a low weight.
func (g *grader) runRandomSchedule(e exercise, random *rand.Rand) *run {
	randomWeight := func() float64 { return []float64{1, 1, 0.03}[random.IntN(3)] }
	var linkWeights [maxGroupSize + 1][maxGroupSize + 1]float64
	for from := range linkWeights {
		for to := range linkWeights[from] {
			linkWeights[from][to] = randomWeight()
		}
	}
	r := newRun(g.programs, e)
	for enabled := r.listEnabledIndexes(); enabled != nil; enabled = r.listEnabledIndexes() {
		var chosen int
		var totalWeight float64
		for _, i := range enabled {
			p := &r.pending[i]
			if p.weight == 0 {
				p.weight = linkWeights[p.from][p.to] * randomWeight()
			}
			totalWeight += p.weight
			if random.Float64()*totalWeight < p.weight {
				chosen = i
			}
		}
		r.takeStep(chosen)
	}
	return r.checkCompleteness()
}

// replay takes each of steps that is enabled, and then delivers all remaining messages.
func (g *grader) replay(e exercise, steps []step) *run {
	r := newRun(g.programs, e)
	r.pending = slices.DeleteFunc(r.pending, func(p pendingStep) bool { return !slices.Contains(steps, p.step) })
	for _, s := range steps {
		enabled := r.listEnabledIndexes()
		if i := slices.IndexFunc(enabled, func(i int) bool { return r.pending[i].step == s }); i >= 0 {
			r.takeStep(enabled[i])
		}
	}
	for enabled := r.listEnabledIndexes(); enabled != nil; enabled = r.listEnabledIndexes() {
		r.takeStep(enabled[0])
	}
	return r.checkCompleteness()
}

// shrink removes one step at a time while the same check still fails in fewer steps.
func (g *grader) shrink(shortest *run) *run {
	failsSameCheck := func(r *run) bool { return r.failure != nil && r.failure.Check == shortest.failure.Check }
	if shortest.hasProgramFailure() || len(shortest.steps) == 0 || shortest.failure.Check == Runaway {
		return shortest
	}
	if replayed := g.replay(shortest.exercise, shortest.steps); !failsSameCheck(replayed) {
		shortest.failure.Hint = `The same inputs gave another result the second time. Forget everything at "init", and use no randomness, timers or threads.`
		return shortest
	}
	for i := len(shortest.steps) - 1; i >= 0; i-- {
		if shortest.simultaneous && shortest.steps[i].isIssue() {
			continue // the exercise requires an update from every process
		}
		r := g.replay(shortest.exercise, slices.Delete(slices.Clone(shortest.steps), i, i+1))
		if r.hasProgramFailure() {
			break
		}
		if failsSameCheck(r) && len(r.steps) < len(shortest.steps) {
			shortest = r
			i = len(r.steps)
		}
	}
	return shortest
}
