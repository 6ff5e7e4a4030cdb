package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/plaintext"
)

// A listedConn is one entry of the debug endpoint's /conns.
type listedConn struct {
	Pid int `json:"pid"`
	hsha.ConnInfo
}

func runConns(ctx context.Context, inv *invocation) error {
	debug := declareEndpoint(inv, "debug", "HSHA_DEBUG", "127.0.0.1:6060")
	asJSON := inv.flags.Bool("json", false, "print one JSON object per connection")
	if err := inv.parse(); err != nil {
		return err
	}
	body, err := debug.get(ctx, "/conns")
	if err != nil {
		return err
	}
	var conns []listedConn
	if err := json.Unmarshal(body, &conns); err != nil {
		return fmt.Errorf("%s sent no list of connections: %w", debug.address, err)
	}
	out := bufio.NewWriter(inv.stdout)
	if *asJSON {
		return errors.Join(printConnObjects(out, conns), out.Flush())
	}
	return errors.Join(printConnTable(out, conns), out.Flush())
}

func printConnObjects(w io.Writer, conns []listedConn) error {
	encoder := json.NewEncoder(w)
	for _, conn := range conns {
		if err := encoder.Encode(conn); err != nil {
			return err
		}
	}
	return nil
}

func printConnTable(w io.Writer, conns []listedConn) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PID\tID\tREMOTE\tLOCAL\tSTATE\tREACTOR\tREQUESTS\tINPUT\tOUTPUT\tIDLE")
	for _, c := range conns {
		// The peer of a unix socket chooses its own address, which may hold any byte.
		fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\t%d\t%d\t%s\t%s\t%v\n", c.Pid, c.ID,
			plaintext.String(c.Remote), plaintext.String(c.Local), plaintext.String(c.State), c.Reactor, c.Requests,
			humanize.IBytes(uint64(c.InputBytes)), humanize.IBytes(uint64(c.OutputBytes)),
			c.Idle.Round(time.Millisecond))
	}
	return table.Flush()
}
