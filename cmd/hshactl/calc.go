package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hsha-go/hsha/internal/plaintext"
	"github.com/hsha-go/hsha/netcal"
)

func runCalc(ctx context.Context, inv *invocation) error {
	target := declareTarget(inv.flags)
	words, err := parseAroundExpression(inv)
	if err != nil {
		return err
	}
	if err := refuseFileNames(words); err != nil {
		return err
	}
	dialer, err := target.dialer()
	if err != nil {
		return err
	}
	client, err := dialer.Dial(ctx, target.address)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	calculator := calculator{client: client, timeout: target.timeout}
	if len(words) == 0 {
		return calculator.answerLines(ctx, inv)
	}
	result, err := calculator.answer(ctx, strings.Join(words, " "))
	if err == nil {
		_, err = fmt.Fprintln(inv.stdout, result)
	}
	return err
}

// parseAroundExpression reads flags before and after the words of an expression, which may start with a minus sign.
func parseAroundExpression(inv *invocation) (words []string, err error) {
	isNegative := func(arg string) bool {
		name := strings.TrimLeft(arg, "-")
		return name != arg && name != "" && !unicode.IsLetter(rune(name[0]))
	}
	for args := inv.args; len(args) > 0; {
		end := slices.IndexFunc(args, isNegative)
		if end < 0 {
			end = len(args)
		}
		if err := inv.flags.Parse(args[:end]); err != nil {
			return nil, usageError{err}
		}
		if args = args[end-inv.flags.NArg():]; len(args) > 0 {
			words, args = append(words, args[0]), args[1:]
		}
	}
	return words, nil
}

// refuseFileNames explains the two ways in which a file's name gets into an expression.
func refuseFileNames(words []string) error {
	isFile := func(word string) bool {
		_, err := os.Stat(word)
		return err == nil && word != "/"
	}
	if _, err := parseExpression([]byte(strings.Join(words, " "))); err == nil || !slices.ContainsFunc(words, isFile) {
		return nil
	}
	if isFile(words[0]) {
		return usagef("%q is a file: read it with 'hshactl calc < FILE'", words[0])
	}
	return usagef("the expression names a file: quote it, or the shell replaces its *")
}

// A calculator is a client with a limit on waiting.
type calculator struct {
	client  *netcal.Client
	timeout time.Duration
}

func (c calculator) answer(ctx context.Context, expression string) (int32, error) {
	request, err := parseExpression([]byte(expression))
	if err != nil {
		return 0, err
	}
	p := &page{requests: []netcal.Request{request}}
	c.send(ctx, p)
	if err := c.await(p); err != nil {
		return 0, err
	}
	return p.replies[0].Result, p.replies[0].Err()
}

// send starts a page on its way.
func (c calculator) send(ctx context.Context, p *page) {
	p.answered = make(chan struct{})
	go func() {
		defer close(p.answered)
		if p.err == nil {
			p.replies, p.err = c.client.Batch(ctx, p.requests)
		}
	}()
}

// await starts the clock only now, so that the time a page spent behind others does not count against it.
func (c calculator) await(p *page) error {
	select {
	case <-p.answered:
		return p.err
	case <-time.After(c.timeout):
		return fmt.Errorf("no reply within %v", c.timeout)
	}
}

// pagesInFlight keeps the connection busy while a page is read and another printed, and bounds memory.
const pagesInFlight = 32

// answerLines prints one line for each expression on standard input, in order and as soon as it is known.
func (c calculator) answerLines(ctx context.Context, inv *invocation) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	interactive := isTerminal(inv.stdin)
	pages := make(chan *page, pagesInFlight)
	go func() { // not waited for, since nothing can interrupt its read
		defer close(pages)
		for p := range readPages(inv.stdin, interactive) {
			c.send(ctx, p)
			select {
			case pages <- p:
			case <-ctx.Done():
				return
			}
		}
	}()

	prompt := func(text string) {
		if interactive {
			fmt.Fprint(inv.stderr, text)
		}
	}
	var results results
	prompt("Type an expression such as 6 * 7. Ctrl-D ends.\n> ")
	for p := range pages {
		if err := c.await(p); err != nil {
			return fmt.Errorf("stopped at line %d: %w", p.firstLine, err)
		}
		if _, err := inv.stdout.Write(results.format(p)); err != nil {
			return err
		}
		prompt("> ")
	}
	prompt("\n")
	return results.err()
}

// results turns answered pages into text, and remembers what failed.
type results struct {
	text          []byte
	total, failed int
	firstFailure  string
}

// format's result is valid until the next call.
func (r *results) format(p *page) []byte {
	r.text = r.text[:0]
	replies := p.replies
	for _, line := range p.lines {
		err := line.refusal
		if err == nil {
			reply := replies[0]
			replies = replies[1:]
			if err = reply.Err(); err == nil {
				r.text = append(strconv.AppendInt(r.text, int64(reply.Result), 10), '\n')
				continue
			}
		}
		if r.failed++; r.failed == 1 {
			r.firstFailure = fmt.Sprintf("line %d: %v", line.number, err)
		}
		r.text = append(append(append(r.text, "error: "...), plaintext.String(err.Error())...), '\n')
	}
	r.total += len(p.lines)
	return r.text
}

func (r *results) err() error {
	if r.failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d expressions failed, the first on %s", r.failed, r.total, r.firstFailure)
}
