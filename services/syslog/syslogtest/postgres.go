package syslogtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Postgres is a throw-away cluster that listens only on a unix socket in its own folder.
type Postgres struct {
	// URL names its database.
	URL string

	t        testing.TB
	bin, dir string
	owner    *account
	server   *exec.Cmd
}

type account struct{ uid, gid uint32 }

// NewPostgres starts a cluster from Debian's binaries.
func NewPostgres(t testing.TB) *Postgres {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		t.Skip("PostgreSQL is not installed (Debian package postgresql)")
	}
	// The test's own folder is closed to other users, and its path may be too long for a socket.
	dir, err := os.MkdirTemp("", "hsha-pg")
	Check(t, err)
	p := &Postgres{URL: "postgres://hsha@/postgres?host=" + dir, t: t, bin: filepath.Dir(found[len(found)-1]), dir: dir}
	t.Cleanup(func() {
		p.Crash()
		Check(t, os.RemoveAll(dir))
	})
	if os.Getuid() == 0 {
		p.handOver()
	}
	initdb := p.command("initdb", "-D", "data", "-U", "hsha", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	p.Start()
	return p
}

// handOver is needed because PostgreSQL refuses to run as root.
func (p *Postgres) handOver() {
	postgres, err := user.Lookup("postgres")
	if err != nil {
		p.t.Skipf("PostgreSQL cannot run as root: %v", err)
	}
	uid, _ := strconv.Atoi(postgres.Uid)
	gid, _ := strconv.Atoi(postgres.Gid)
	Check(p.t, os.Chown(p.dir, uid, gid))
	p.owner = &account{uint32(uid), uint32(gid)}
}

// Start starts the server and waits until it takes connections.
func (p *Postgres) Start() {
	p.t.Helper()
	p.server = p.command("postgres", "-D", "data", "-k", p.dir, "-c", "listen_addresses=")
	log, err := os.Create(filepath.Join(p.dir, "log"))
	Check(p.t, err)
	p.server.Stderr = log
	Check(p.t, errors.Join(p.server.Start(), log.Close()))
	Eventually(p.t, "PostgreSQL is ready", func() bool {
		return p.command("pg_isready", "-h", p.dir, "-U", "hsha", "-d", "postgres").Run() == nil
	})
}

// Crash stops the server without a clean shutdown.
func (p *Postgres) Crash() {
	if p.server != nil {
		Check(p.t, p.server.Process.Signal(syscall.SIGQUIT))
		_ = p.server.Wait() // the status only tells of the signal
		p.server = nil
	}
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	runAs(cmd, p.owner)
	return cmd
}

// Log is what the server has logged since its start.
func (p *Postgres) Log() string {
	text, err := os.ReadFile(filepath.Join(p.dir, "log"))
	Check(p.t, err)
	return string(text)
}

// Query runs a statement with psql and returns what it prints.
func (p *Postgres) Query(statement string) string {
	p.t.Helper()
	output, err := p.command("psql", "-XAtq", "-d", p.URL, "-c", statement).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", statement, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Set changes a setting of the running server.
func (p *Postgres) Set(name, value string) {
	p.t.Helper()
	p.Query("ALTER SYSTEM SET " + name + " = '" + value + "'")
	p.Query("SELECT pg_reload_conf()")
	Eventually(p.t, "the setting holds", func() bool { return p.Query("SHOW "+name) == value })
}

// Freeze stops the one back end for which an SQL condition on pg_stat_activity holds, until thaw is called.
func (p *Postgres) Freeze(condition string) (thaw func()) {
	p.t.Helper()
	var pid int
	Eventually(p.t, "there is such a back end", func() bool {
		var err error
		pid, err = strconv.Atoi(p.Query(`SELECT pid FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND ` + condition))
		return err == nil
	})
	return p.FreezeProcess(pid)
}

// FreezeProcess is Freeze for a back end whose process is known. It takes no time.
func (p *Postgres) FreezeProcess(pid int) (thaw func()) {
	p.t.Helper()
	process, err := os.FindProcess(pid)
	Check(p.t, err)
	Check(p.t, process.Signal(freezeSignal))
	thaw = sync.OnceFunc(func() { Check(p.t, process.Signal(thawSignal)) })
	p.t.Cleanup(thaw)
	return thaw
}

// Bouncer starts a PgBouncer in transaction mode whose clients share one connection, and returns its URL.
func (p *Postgres) Bouncer() string {
	p.t.Helper()
	const program = "/usr/sbin/pgbouncer"
	if _, err := os.Stat(program); err != nil {
		p.t.Skip("PgBouncer is not installed (Debian package pgbouncer)")
	}
	config := filepath.Join(p.dir, "bouncer.ini")
	Check(p.t, os.WriteFile(config, fmt.Appendf(nil, "[databases]\npostgres = host=%[1]s port=5432 user=hsha\n"+
		"[pgbouncer]\nunix_socket_dir = %[1]s\nlisten_port = 6432\nauth_type = any\n"+
		"pool_mode = transaction\ndefault_pool_size = 1\n", p.dir), 0o644))
	cmd := exec.Command(program, config)
	cmd.Dir = p.dir
	runAs(cmd, p.owner)
	Check(p.t, cmd.Start())
	p.t.Cleanup(func() {
		Check(p.t, cmd.Process.Kill())
		_ = cmd.Wait() // the status only tells of the signal
	})
	url := p.URL + "&port=6432"
	Eventually(p.t, "PgBouncer is ready", func() bool { return p.command("pg_isready", "-d", url).Run() == nil })
	return url
}
