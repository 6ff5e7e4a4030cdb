package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hsha-go/hsha/bench/report"
)

// In a configuration or command, {dir} is the trial's folder, {port} its port and {out} the file that gets the lines,
// unless they go to files in {dir}/hosts.
// {next} is the port of the server that is forwarded to.
const (
	toFile        = "[sink.out]\nfile = '{out}'\n"
	rsyslogToFile = `type="omfile" file="{out}"`
)

func (b *bench) hsha(listen, sink, conditions string) server {
	return server{
		config: sink + "[[route]]\nto = 'out'\n" + conditions,
		command: []string{
			filepath.Join(b.bin, "hshaserver"), "syslog", "-listen", listen + "127.0.0.1:{port}", "-routes", "{dir}/config",
		},
	}
}

// rsyslog's tuned form has large batches and buffers, a queue that fits the cache, and one worker.
func rsyslog(module string, tuned bool, action string) server {
	config := ""
	if strings.Contains(action, "omrelp") {
		config = `module(load="omrelp") `
	}
	if tuned {
		config += `global(net.enableDNS="off")
			main_queue(queue.size="16384" queue.dequeueBatchSize="2048" queue.workerThreads="1")`
		action = strings.Replace(action, `"omfile"`, `"omfile" ioBufferSize="256k"`, 1)
	}
	return server{
		config: fmt.Sprintf(`%s
			module(load=%[2]q) input(type=%[2]q address="127.0.0.1" port="{port}")
			template(name="host" type="string" string="{dir}/hosts/%%hostname%%")
			action(%s)`, config, module, action),
		command: []string{"rsyslogd", "-n", "-f", "{dir}/config", "-i", "{dir}/pid"},
	}
}

func (b *bench) intake(name string, role report.Role, s server, in func() input) contender {
	return contender{name, role, func() (report.Figures, error) { return s.measure(in(), b.records) }}
}

func (b *bench) lazily(relp bool) func() input {
	return sync.OnceValue(func() input { return b.generate(relp) })
}

// rivals write to one file, or to one for each host.
func (b *bench) rivals(byHost bool) []contender {
	sink, destination := toFile, rsyslogToFile
	if byHost {
		b.hosts = 200
		sink = "[sink.out]\nfile = '{dir}/hosts/{host}'\n"
		destination = `type="omfile" dynaFile="host" dynaFileCacheSize="256"`
	}
	in := b.lazily(false)
	return []contender{
		b.intake("hsha", report.Ours, b.hsha("", sink, ""), in),
		b.intake("rsyslog imptcp, tuned", report.Peer, rsyslog("imptcp", true, destination), in),
		b.intake("rsyslog imptcp", report.Peer, rsyslog("imptcp", false, destination), in),
		b.intake("rsyslog imtcp, tuned", report.Peer, rsyslog("imtcp", true, destination), in),
		b.intake("rsyslog imtcp", report.Peer, rsyslog("imtcp", false, destination), in),
	}
}

// relays forward in RFC 5424 form, by "tcp" or "relp".
func (b *bench) relays(scheme string) []contender {
	action := `type="omfwd" protocol="tcp" TCP_Framing="octet-counted"`
	if scheme == "relp" {
		action = `type="omrelp" windowSize="4096"`
	}
	action += ` target="127.0.0.1" port="{next}" template="RSYSLOG_SyslogProtocol23Format"`
	in := b.lazily(false)
	relay := func(name string, role report.Role, s server) contender {
		s.next = []string{filepath.Join(b.bin, "hshaserver"), "syslog", "-listen", scheme + ":127.0.0.1:{next}"}
		return b.intake(name, role, s, in)
	}
	return []contender{
		relay("hsha", report.Ours, b.hsha("", "[sink.out]\nforward = '"+scheme+":127.0.0.1:{next}'\n", "")),
		relay("rsyslog imptcp, tuned", report.Peer, rsyslog("imptcp", true, action)),
		relay("rsyslog imtcp, tuned", report.Peer, rsyslog("imtcp", true, action)),
		relay("rsyslog imtcp", report.Peer, rsyslog("imtcp", false, action)),
	}
}

// datagrams keeps each server's TCP listener, which shows that it has started.
func (b *bench) datagrams() []contender {
	in, ours := b.lazily(false), b.hsha("", toFile, "")
	ours.command, ours.rate = append(ours.command, "-listen", "udp:127.0.0.1:{port}"), b.rate
	imudp := func(tuned bool, settings string) server {
		s := rsyslog("imtcp", tuned, rsyslogToFile)
		s.rate = b.rate
		s.config += `module(load="imudp" ` + settings + `)
			input(type="imudp" address="127.0.0.1" port="{port}" rcvbufSize="4m")`
		return s
	}
	return []contender{
		b.intake("hsha", report.Ours, ours, in),
		b.intake("rsyslog imudp, tuned", report.Peer, imudp(true, `batchSize="128" timeRequery="128"`), in),
		b.intake("rsyslog imudp", report.Peer, imudp(false, ""), in),
	}
}

func (b *bench) database(listen, kind, location string) server {
	s := b.hsha(listen, fmt.Sprintf("[sink.out]\n%s = %q\n", kind, location), "")
	s.reader = []string{filepath.Join(b.bin, "hshactl"), "logs", "-db", location}
	return s
}

func (b *bench) sinks() []contender {
	const conditions = `[[route]]
		severity = "crit"
		facility = ["auth", "authpriv"]
		to = "out"
		[[route]]
		host = ["db-*", "*-gateway"]
		to = "out"
		[[route]]
		message = 'timed out after \d+'
		to = "out"`
	tcp, relp := b.lazily(false), b.lazily(true)
	screen := b.hsha("", "", "")
	screen.config, screen.prints = "[[route]]\nto = 'screen'", true
	rows := []contender{
		b.intake("TCP to a text file", report.Ours, b.hsha("", toFile, ""), tcp),
		b.intake("TCP to a text file, four routes", report.Ours, b.hsha("", toFile, conditions), tcp),
		b.intake("TCP to a JSON file", report.Ours, b.hsha("", toFile+"format = 'json'\n", ""), tcp),
		b.intake("TCP to the screen", report.Ours, screen, tcp),
		b.intake("TCP to a command", report.Ours, b.hsha("", "[sink.out]\ncommand = ['tee', '-a', '{out}']\n", ""), tcp),
		b.intake("TCP to SQLite", report.Ours, b.database("", "sqlite", "{dir}/logs.db"), tcp),
		b.intake("RELP to a text file", report.Ours, b.hsha("relp:", toFile, ""), relp),
		b.intake("RELP to SQLite", report.Ours, b.database("relp:", "sqlite", "{dir}/logs.db"), relp),
	}
	if b.postgres != "" {
		rows = append(rows, b.intake("TCP to PostgreSQL", report.Ours, b.database("", "postgres", b.postgres), tcp))
	}
	return rows
}

// queries fills a database first.
func (b *bench) queries(scratch string) (rows []contender, err error) {
	filler := b.database("", "sqlite", filepath.Join(scratch, "logs.db"))
	if b.postgres != "" {
		filler = b.database("", "postgres", b.postgres)
	}
	if _, err := filler.measure(b.generate(false), b.records); err != nil {
		return nil, err
	}
	lastSeconds := firstStamp.Add(time.Duration(b.records)*time.Millisecond - 5*time.Second).Format(time.RFC3339)
	for _, query := range []struct {
		name  string
		flags []string
	}{
		{"everything", nil},
		{"-json", []string{"-json"}},
		{"-since, the last 5 s", []string{"-since", lastSeconds}},
		{"-severity", []string{"-severity", "alert"}},
		{"-host", []string{"-host", "web17"}},
		{"-app", []string{"-app", "postfix/*"}},
		{"-text", []string{"-text", "took 123 ms"}},
		{"-i -match", []string{"-i", "-match", `TOOK 123 ms\b`}},
		{"-last 100 -host", []string{"-last", "100", "-host", "web17"}},
		{"-last 100 -app", []string{"-last", "100", "-app", "sshd"}},
		{"-last 100 of no such host", []string{"-last", "100", "-host", "absent"}},
		{"-count host", []string{"-count", "host"}},
	} {
		rows = append(rows, contender{query.name, report.Ours, func() (report.Figures, error) {
			began := time.Now()
			lines, err := countOutput(slices.Concat(filler.reader, query.flags))
			return report.Figures{elapsed.Name: time.Since(began).Seconds() * 1000, printed.Name: float64(lines)}, err
		}})
	}
	return rows, nil
}

func countOutput(argv []string) (int, error) {
	var lines lineCount
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout = &lines
	err := cmd.Run()
	return int(lines), err
}
