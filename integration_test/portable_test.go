package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"os/exec"
	"runtime"
	"testing"
)

// This is the one test of the programs that runs on every system. The others need Linux's signals and /proc.
func TestTheFirstCommandsOfTheReadmeWork(t *testing.T) {
	t.Parallel()
	ctx, kill := context.WithTimeout(t.Context(), patience)
	server := exec.CommandContext(ctx, hshaserver, "-workers", "16", "-listen", anyPort)
	server.Env = cleanEnvironment()
	log, err := server.StderrPipe()
	check(t, err)
	check(t, server.Start())
	defer func() {
		kill()
		_ = server.Wait() // the status only tells of the kill
	}()
	var listening struct{ Addr string }
	first, err := bufio.NewReader(log).ReadBytes('\n')
	if err != nil || json.Unmarshal(first, &listening) != nil {
		t.Fatalf("the log begins with %q: %v", first, err)
	}
	if got := runProgram(t, hshactl, "calc", "-addr", listening.Addr, "6 * 7"); got != (result{stdout: "42\n"}) {
		t.Errorf("hshactl calc: %+v", got)
	}
	if runtime.GOOS != "linux" {
		t.Run("the other tests", func(t *testing.T) { skip(t, "all but one of these tests need Linux") })
	}
}
