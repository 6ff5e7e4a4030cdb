package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hsha-go/hsha/bench/harness"
)

func list(to io.Writer, suites []harness.Suite) error {
	var text strings.Builder
	for _, suite := range suites {
		for _, workload := range suite.Workloads {
			fmt.Fprintf(&text, "%s\t%s\n\tservers: %s\n", workload.Name, workload.About,
				strings.Join(workload.Servers, ","))
		}
		text.WriteString("\n")
		for _, server := range suite.Servers {
			program := server.Dir
			if server.Installed != nil {
				program = server.Installed.Program
			}
			fmt.Fprintf(&text, "%s\t%s\t%s\n", server.Name, server.Role,
				strings.Join(slices.Concat(server.Env, []string{program}, server.Args), " "))
		}
		text.WriteString("\n")
	}
	columns := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, text.String()); err != nil {
		return err
	}
	return columns.Flush()
}
