package syslogtest

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// Postgres is a throw-away cluster that listens only on a unix socket in its own folder.
type Postgres struct {
	// URL names its database.
	URL string

	t        testing.TB
	bin, dir string
	owner    *syscall.Credential
	server   *exec.Cmd
}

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
	account, err := user.Lookup("postgres")
	if err != nil {
		p.t.Skipf("PostgreSQL cannot run as root: %v", err)
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	Check(p.t, os.Chown(p.dir, uid, gid))
	p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// Start starts the server and waits until it takes connections.
func (p *Postgres) Start() {
	p.t.Helper()
	p.server = p.command("postgres", "-D", "data", "-k", p.dir, "-c", "listen_addresses=")
	Check(p.t, p.server.Start())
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
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}
