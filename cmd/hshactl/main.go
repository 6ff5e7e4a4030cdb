// Hshactl is the command-line client of hshaserver. Each subcommand has a file of its own and a line in commands.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/hsha-go/hsha/cmd/internal/version"
	"github.com/hsha-go/hsha/internal/plaintext"
)

// A command is one subcommand. Its run function declares flags on inv.flags and then calls inv.parse.
// It returns a usageError for exit status 2, and any other error for status 1.
type command struct {
	name     string
	operands string // what follows the flags, for the help
	summary  string
	run      func(ctx context.Context, inv *invocation) error
}

var commands = []command{
	{"calc", " [EXPRESSION]", "Calculate an expression, or each line of standard input", runCalc},
	{"load", "", "Put NetCal load on a server, check every reply and report the latency", runLoad},
	{"health", "", "Ask a server's admin endpoint whether it is healthy", runHealth},
	{"conns", "", "List a server's open connections, from its debug endpoint", runConns},
	{"logs", "", "Print the records in the log server's database, in order of arrival", runLogs},
}

// An invocation is what one run of a command is given.
type invocation struct {
	args           []string
	flags          *flag.FlagSet
	stdin          io.Reader
	stdout, stderr io.Writer
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported ends a command that has already said what failed.
var errReported = errors.New("failure already reported")

// parse reads the flags of a command that takes no operands.
func (inv *invocation) parse() error {
	if err := inv.flags.Parse(inv.args); err != nil {
		return usageError{err}
	}
	if inv.flags.NArg() > 0 {
		return usagef("unexpected argument %q", inv.flags.Arg(0))
	}
	return nil
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run carries out a command line and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		printOverview(stderr)
		return 2
	}
	name, args := args[0], args[1:]
	switch name {
	case "version", "-version", "--version":
		fmt.Fprintln(stdout, "hshactl", version.String())
		return 0
	case "help", "-help", "--help", "-h":
		if len(args) == 0 {
			printOverview(stdout)
			return 0
		}
		name, args = args[0], []string{"-help"}
	}
	at := slices.IndexFunc(commands, func(c command) bool { return c.name == name })
	if at < 0 {
		fmt.Fprintf(stderr, "hshactl: unknown command %q; see 'hshactl -help'\n", name)
		return 2
	}
	inv := &invocation{args, flag.NewFlagSet(name, flag.ContinueOnError), stdin, stdout, stderr}
	inv.flags.SetOutput(io.Discard) // a mistake gets one line, not the whole help
	return commands[at].execute(ctx, inv)
}

func (c command) execute(ctx context.Context, inv *invocation) int {
	err := c.run(ctx, inv)
	usage, isUsage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case isUsage && errors.Is(usage.error, flag.ErrHelp):
		fmt.Fprintf(inv.stdout, "%s.\n\nUsage: hshactl %s [flags]%s\n\nFlags:\n", c.summary, c.name, c.operands)
		inv.flags.SetOutput(inv.stdout)
		inv.flags.PrintDefaults()
		return 0
	case isUsage:
		fmt.Fprintf(inv.stderr, "hshactl %s: %s; see 'hshactl %[1]s -help'\n", c.name, plaintext.String(err.Error()))
		return 2
	case !errors.Is(err, errReported):
		fmt.Fprintf(inv.stderr, "hshactl %s: %s\n", c.name, plaintext.String(err.Error()))
	}
	return 1
}

func printOverview(w io.Writer) {
	fmt.Fprint(w, "hshactl is the command-line client of hshaserver.\n\nUsage: hshactl COMMAND [flags]\n\nCommands:\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-8s%s\n", c.name, c.summary)
	}
	fmt.Fprint(w, `
Examples:
  hshactl calc '6 * 7'
  hshactl calc < sums.txt
  hshactl load -conns 64 -depth 64 -duration 5s

'hshactl COMMAND -help' lists a command's flags, and 'hshactl -version' prints the version.
The exit status is 0 for success, 1 for a failure and 2 for a mistake on the command line.
`)
}
