package harness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hsha-go/hsha/bench/report"
)

// A Runner runs jobs. Its working directory must be bench/.
type Runner struct {
	// Bin and Out are existing folders, for the servers' binaries and for profiles.
	Bin, Out string
	Rounds   int
	// Duration is the measured time of a trial, before its workload's Stretch.
	Duration time.Duration
	// Profile makes each server write a CPU profile of the measured time.
	Profile bool
	// Attach is a shell command that runs during the measured time and is then interrupted.
	// "{server}" and "{load}" stand for process ids.
	Attach string
	// Progress gets a line for each trial, and the output of Attach.
	Progress io.Writer

	built     map[string]error
	certified bool
	address   string   // the last server's
	backends  []string // the addresses of those that are running
}

// Build compiles the server's program, once.
func (r *Runner) Build(ctx context.Context, server Server) error {
	if server.Installed != nil {
		_, err := exec.LookPath(server.Installed.Program)
		return err
	}
	if err, done := r.built[server.Dir]; done {
		return err
	}
	binary, err := filepath.Abs(r.binary(server))
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags", server.Tags, "-o", binary, ".")
	build.Dir = server.Dir
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("building %s: %w\n%s", server.Dir, err, output)
	}
	if r.built == nil {
		r.built = map[string]error{}
	}
	r.built[server.Dir] = err
	return err
}

// Run makes every round of a job. Each round starts one server later than the last, so that none always runs first.
// A failed trial is noted in the record; an error is the context's, or that of a back end that did not start.
func (r *Runner) Run(ctx context.Context, job Job) (*report.Record, error) {
	stop, err := r.startBackends(ctx, job.Workload)
	if err != nil {
		return nil, err
	}
	defer stop()
	record := r.newRecord(job)
	for round := range r.Rounds {
		for series := range slices.Chunk(record.Series, len(job.Servers)) {
			for turn := range job.Servers {
				i := (turn + round) % len(job.Servers)
				figures, err := r.trial(ctx, job.Workload, job.Servers[i], series[i].Level)
				if ctx.Err() != nil {
					return nil, ctx.Err()
				}
				r.note(record, &series[i], round, figures, err)
			}
		}
	}
	return record, nil
}

func (r *Runner) note(record *report.Record, series *report.Series, round int, figures report.Figures, err error) {
	main := record.Metrics[0]
	outcome := fmt.Sprintf("%.6g %s", figures[main.Name], main.Unit)
	if err != nil {
		series.Failures, outcome = append(series.Failures, err.Error()), "FAILED: "+err.Error()
	} else {
		series.Rounds = append(series.Rounds, figures)
	}
	_, _ = fmt.Fprintf(r.Progress, "%d/%d %-24s %-22s %s\n",
		round+1, r.Rounds, trialName(record.Workload, series.Level), series.Server, outcome)
}

func (r *Runner) newRecord(job Job) *report.Record {
	workload := job.Workload
	_, _, placement := workload.placements()
	record := &report.Record{
		Workload: workload.Name, About: workload.About, Order: job.order, Machine: describeMachine(),
		Method:  fmt.Sprintf("%s. Rounds: %d.", placement, r.Rounds),
		Metrics: workload.Metrics, Levels: workload.levels(),
	}
	for _, level := range record.Levels {
		for _, server := range job.Servers {
			record.Series = append(record.Series, report.Series{Server: server.Name, Role: server.Role, Level: level})
		}
	}
	return record
}

func (r *Runner) trial(ctx context.Context, workload Workload, server Server, level int) (report.Figures, error) {
	defer place(everyCore)
	running, err := r.start(ctx, workload, server, level, "")
	if err != nil {
		return nil, err
	}
	trial := r.newTrial(ctx, workload, running, level)
	figures, err := workload.Measure(trial)
	// The server goes first, so that it has no resets to log or to spend time on.
	log := running.stop()
	trial.close()
	if err != nil && log != "" {
		err = fmt.Errorf("%w\nthe server wrote: %s", err, log)
	}
	return figures, err
}

// Serve runs one server as the workload would, with no load, until the context ends.
func (r *Runner) Serve(ctx context.Context, workload Workload, server Server, address string) error {
	stop, err := r.startBackends(ctx, workload)
	if err != nil {
		return err
	}
	defer stop()
	running, err := r.start(ctx, workload, server, 0, address)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(r.Progress, "%s\nload it with: go run . -w %s -addr %s -pid %d\n",
		running.command, workload.Name, running.address, running.pid)
	<-running.exited
	if log := running.stop(); ctx.Err() == nil {
		return fmt.Errorf("%s exited: %s", server.Name, log)
	}
	return nil
}

// Load runs a workload's rounds against a server that is already running as that process.
func (r *Runner) Load(ctx context.Context, workload Workload, address string, pid int) (*report.Record, error) {
	running, err := adopt(address, pid)
	if err != nil {
		return nil, err
	}
	record := r.newRecord(Job{Workload: workload, Servers: []Server{{Name: address, Role: report.Ours}}})
	for round := 0; round < r.Rounds && ctx.Err() == nil; round++ {
		for i := range record.Series {
			trial := r.newTrial(ctx, workload, running, record.Series[i].Level)
			figures, err := workload.Measure(trial)
			trial.close()
			r.note(record, &record.Series[i], round, figures, err)
		}
	}
	return record, ctx.Err()
}

func (r *Runner) newTrial(ctx context.Context, workload Workload, server *process, level int) *Trial {
	_, where, _ := workload.placements()
	place(where)
	return &Trial{
		Addr: server.address, Conns: level, Duration: time.Duration(float64(r.Duration) * cmp.Or(workload.Stretch, 1)),
		ctx: ctx, runner: r, server: server,
		ownCore: where == loadCore && len(cores()) > 1 && len(workload.Backends) == 0,
	}
}

func (r *Runner) binary(server Server) string { return filepath.Join(r.Bin, filepath.Base(server.Dir)) }

func (w Workload) levels() []int {
	if len(w.Levels) == 0 {
		return []int{0}
	}
	return w.Levels
}

func trialName(workload string, level int) string {
	if level == 0 {
		return workload
	}
	return fmt.Sprintf("%s-%d", workload, level)
}
