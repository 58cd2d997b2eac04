// Command compare runs the benchmark's rows on each system in turn, and reports
// the medians and their ratios. With -baseline it compares two builds of tomcast.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/tomcast/tomcast/bench/report"
	"github.com/tomcast/tomcast/bench/workload"
)

type options struct {
	rows, systems          string
	repeats                int
	duration               time.Duration
	bin, baseline, dir     string
	table, chart, profiles string
}

func main() {
	var o options
	flag.StringVar(&o.rows, "rows", "*", "rows to run: names or patterns such as 'synced-*', separated by commas")
	flag.StringVar(&o.systems, "systems", "*", "systems to run, in the same form")
	flag.IntVar(&o.repeats, "repeats", 3, "runs of each system in each row")
	flag.DurationVar(&o.duration, "duration", 600*time.Millisecond, "measured time of a run; a quarter as much warms it up")
	flag.StringVar(&o.bin, "bin", ".", "directory of the systems' binaries")
	flag.StringVar(&o.baseline, "baseline", "", "directory of another build of the tomcast binary, to compare with instead of the peers")
	flag.StringVar(&o.dir, "dir", ".", "directory for the logs, on the disk that is to be measured")
	flag.StringVar(&o.table, "table", "", "file for the Markdown table, besides standard output")
	flag.StringVar(&o.chart, "chart", "", "file for the SVG chart")
	flag.StringVar(&o.profiles, "profiles", "", "directory for a CPU profile of each row and system")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := o.run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	rows, rowsErr := report.Select("row", o.rows, listRows(), func(r row) string { return r.name })
	selectedSystems, systemsErr := report.Select("system", o.systems, systems, func(s system) string { return s.name })
	if err := errors.Join(rowsErr, systemsErr); err != nil {
		return err
	}
	if o.repeats < 1 || o.duration <= 0 {
		return errors.New("repeats and duration must be greater than 0")
	}
	rs, err := o.measure(ctx, rows, selectedSystems)
	if err != nil {
		return err
	}
	format := formatReport
	if o.baseline != "" {
		format = formatBaselineReport
	}
	markdown := format(rows, rs) + fmt.Sprintf("Medians of %d × %v; %s on %s/%s with %d cores.\n",
		o.repeats, o.duration, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	fmt.Print("\n", markdown)
	if err := writeOutput(o.table, markdown); err != nil {
		return err
	}
	if len(rs.failed) > 0 {
		return errors.New("some runs failed, as shown above")
	}
	return writeOutput(o.chart, drawChart(rows, rs))
}

// runOrder lists a row's trials for one repeat. The first one differs in each repeat.
func (o options) runOrder(r row, repeat int) (order []trial) {
	rotate := func(trials ...trial) []trial {
		first := repeat % len(trials)
		return slices.Concat(trials[first:], trials[:first])
	}
	if o.baseline != "" {
		for _, t := range r.trials {
			order = append(order, rotate(t, t.onBaseline())...)
		}
		return order
	}
	order = slices.Clone(r.trials)
	for _, ref := range r.references {
		order = append(order, ref.trial)
	}
	return rotate(order...)
}

// runName names a trial in the progress output and in the file of its profile.
func runName(r row, t trial) string {
	name := r.name + "." + t.name
	if t.Victim > 0 {
		name += fmt.Sprint(".", t.Victim)
	}
	if slices.ContainsFunc(r.references, func(ref reference) bool { return ref.trial == t && ref.label != "" }) {
		name += ".reference"
	}
	if t.isBaseline {
		name += ".baseline"
	}
	return name
}

// measure runs all rows once for each repeat, so that a temporary slowdown of the
// machine affects one run of a trial rather than all of them.
func (o options) measure(ctx context.Context, rows []row, selectedSystems []system) (results, error) {
	rs := newResults()
	for repeat := range o.repeats {
		for _, r := range rows {
			for _, t := range o.runOrder(r, repeat) {
				if !slices.Contains(selectedSystems, t.system) || len(rs.runs[t]) > repeat || rs.failed[t] != nil {
					continue
				}
				name := runName(r, t)
				start := time.Now()
				result, err := o.runUndisturbed(ctx, t, name)
				if ctx.Err() != nil {
					return rs, context.Cause(ctx)
				} else if err != nil {
					rs.failed[t] = err
					fmt.Fprintf(os.Stderr, "%d/%d %-36s FAILED: %v\n", repeat+1, o.repeats, name, err)
					continue
				}
				rs.runs[t] = append(rs.runs[t], result)
				fmt.Fprintf(os.Stderr, "%d/%d %-36s %10s  %.2f cores busy, %.1f s in all\n", repeat+1, o.repeats, name,
					r.metric.format(r.metric.compute(t.Spec, result)), result.CPU.Seconds()/result.Elapsed.Seconds(), time.Since(start).Seconds())
			}
		}
	}
	return rs, nil
}

// maxAttempts limits the runs of one trial in one repeat.
const maxAttempts = 5

// runUndisturbed discards, and reports, each run in which a stall of the machine excluded
// a member: two nodes would have done less work than the row describes.
func (o options) runUndisturbed(ctx context.Context, t trial, name string) (workload.Result, error) {
	for attempt := 1; ; attempt++ {
		result, err := o.runOnce(ctx, t, name)
		exitError, ok := errors.AsType[*exec.ExitError](err)
		if !ok || exitError.ExitCode() != workload.DisturbedExitCode || attempt == maxAttempts {
			return result, err
		}
		fmt.Fprintf(os.Stderr, "    %-36s discarded: %v\n", name, err)
	}
}

// runOnce gives each run a process and a directory of its own.
func (o options) runOnce(ctx context.Context, t trial, name string) (result workload.Result, err error) {
	job := workload.Job{Spec: t.Spec, System: t.name, Duration: o.duration}
	job.Dir, err = os.MkdirTemp(o.dir, "logs-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, removeAndSync(job.Dir)) }()
	if o.profiles != "" {
		job.Profile = filepath.Join(o.profiles, name+".pprof")
	}
	argument, err := json.Marshal(job)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, 4*o.duration+45*time.Second)
	defer cancel()
	binaryDirectory := o.bin
	if t.isBaseline {
		binaryDirectory = o.baseline
	}
	cmd := exec.CommandContext(ctx, binaryDirectory+"/"+t.binary, string(argument))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	// A run that hangs shows its goroutines as it ends.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return result, fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	err = json.Unmarshal(output, &result)
	return result, err
}

// removeAndSync removes a directory, and waits for the disk so that the next run does not.
func removeAndSync(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	_ = parent.Sync() // not every system can sync a directory
	return parent.Close()
}

func writeOutput(file, content string) error {
	if file == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(content), 0o644)
}
