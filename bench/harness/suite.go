// Package harness builds servers, starts each as a process of its own, and runs workloads against them in interleaved
// rounds. It knows no protocol: a [Suite] brings its own servers and workloads. One goroutine owns a [Runner].
package harness

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/bench/report"
)

// A Suite is the servers that speak one protocol, and the workloads that compare them.
type Suite struct {
	Servers   []Server
	Workloads []Workload
}

// A Server is a program and its settings. It is started with Args, the workload's Args and "-listen ADDRESS",
// and "-backend ADDRESS" for each of the workload's back ends.
type Server struct {
	Name string
	Role report.Role
	// Dir holds the main package, relative to bench/. Its last element names the binary.
	Dir string
	// Tags is the build tags, which must be the same for every server of one Dir.
	Tags string
	Args []string
	Env  []string
	// Scraped gives the server an -admin address, and reads its /metrics once a second while it is measured.
	Scraped bool
	// Installed, in place of Dir, is a program of the system. It gets no arguments but its own.
	Installed *Installed
}

// Installed is a server that we do not build, and that is set up by a file.
type Installed struct {
	Program string
	// Config returns the file's text. In the server's Args, "{config}" stands for its path, and "{port}" for
	// a spare port.
	Config func(listen string, backends []string) string
}

// A Workload is one way to load a server, and the figures to take.
type Workload struct {
	Name string
	// About is a sentence for the report.
	About string
	// Servers names those that run unless others are chosen.
	Servers []string
	// Args is given to every server. "{cert}" and "{key}" stand for the files of a fresh TLS certificate.
	Args []string
	// Backends run beside the load for as long as the workload does.
	Backends []Backend
	// Pinned puts the server on one core, and the load and back ends on the other. Otherwise they share both.
	Pinned bool
	// ByTurns, with Pinned, puts both on the same core, where each runs until it has nothing to do. The server then
	// always finds a full batch, so its CPU per request owes nothing to the speed of the load.
	ByTurns bool
	// Levels makes the workload a sweep over these values of [Trial.Conns].
	Levels []int
	// Stretch multiplies the chosen duration. The default is 1.
	Stretch float64
	// Metrics lists the figures to report, the main one first.
	Metrics []report.Metric
	// Measure runs one trial against a freshly started server.
	Measure func(*Trial) (report.Figures, error)
}

// A Job is a workload and the servers chosen for it.
type Job struct {
	Workload Workload
	Servers  []Server
	order    int
}

// Select returns the jobs that two comma-separated lists of names or patterns such as "hsha*" choose. An empty list
// chooses the defaults. Named workloads run any named server of their suite; otherwise each keeps to its defaults.
func Select(suites []Suite, workloads, servers string) ([]Job, error) {
	workloadChoice, serverChoice := newChoice("workload", workloads), newChoice("server", servers)
	var jobs []Job
	order := 0
	for _, suite := range suites {
		for _, workload := range suite.Workloads {
			order++
			if !workloadChoice.takes(workload.Name) {
				continue
			}
			job := Job{Workload: workload, order: order}
			for _, server := range suite.Servers {
				offered := slices.Contains(workload.Servers, server.Name) || workloads != "" && servers != ""
				if offered && serverChoice.takes(server.Name) {
					job.Servers = append(job.Servers, server)
				}
			}
			if len(job.Servers) > 0 {
				jobs = append(jobs, job)
			}
		}
	}
	if err := workloadChoice.check(); err != nil {
		return nil, err
	}
	return jobs, serverChoice.check()
}

// A choice remembers which of its patterns matched, so that a misspelt name is an error and not a shorter table.
type choice struct {
	kind     string
	patterns []string
	matched  map[string]bool
}

func newChoice(kind, list string) choice {
	return choice{kind, strings.Fields(strings.ReplaceAll(list, ",", " ")), map[string]bool{}}
}

func (c choice) takes(name string) bool {
	taken := len(c.patterns) == 0
	for _, pattern := range c.patterns {
		if ok, _ := path.Match(strings.ToLower(pattern), name); ok { // check reports a malformed pattern as unmatched
			c.matched[pattern], taken = true, true
		}
	}
	return taken
}

func (c choice) check() error {
	for _, pattern := range c.patterns {
		if !c.matched[pattern] {
			return fmt.Errorf("no %s matches %q; -list shows the names", c.kind, pattern)
		}
	}
	return nil
}
