//go:build linux

package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A browser is one page of a headless Chromium, driven through the DevTools protocol on a pair of pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *bufio.Reader
	session  string
	lastID   int
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	needProgram(t, "chromium")
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	answers, theirAnswers, err := os.Pipe()
	check(t, err)
	home := t.TempDir()
	// The sandbox cannot start as root, and no name resolves, so the browser reaches only loopback.
	cmd := exec.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--disable-background-networking", "--disable-component-update", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir="+home)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "HOME="+home), []*os.File{theirCommands, theirAnswers}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	_, _ = theirCommands.Close(), theirAnswers.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), commands.Close(), answers.Close()
		eventually(t, "the browser's files are gone", func() bool { return os.RemoveAll(home) == nil })
	})
	check(t, answers.SetDeadline(time.Now().Add(4*patience)))
	b := &browser{t: t, commands: commands, answers: bufio.NewReader(answers)}
	var page struct{ TargetID, SessionID string }
	b.call("Target.createTarget", object{"url": "about:blank"}, &page)
	b.call("Target.attachToTarget", object{"targetId": page.TargetID, "flatten": true}, &page)
	b.session = page.SessionID
	return b
}

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	b.lastID++
	command := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, err := json.Marshal(command)
	check(b.t, err)
	_, err = b.commands.Write(append(text, 0))
	check(b.t, err)
	for {
		text, err := b.answers.ReadBytes(0)
		check(b.t, err)
		var answer struct {
			ID            int
			Result, Error json.RawMessage
		}
		if check(b.t, json.Unmarshal(text[:len(text)-1], &answer)); answer.ID != b.lastID {
			continue
		} else if answer.Error != nil {
			b.t.Fatalf("%s: %s", method, answer.Error)
		} else if result != nil {
			check(b.t, json.Unmarshal(answer.Result, result))
		}
		return
	}
}

// value evaluates JavaScript, awaits it if it is a promise, and prints the result or what was thrown.
func (b *browser) value(expression string) string {
	b.t.Helper()
	var answer struct {
		Result struct {
			Value       any
			Description string
		}
	}
	b.call("Runtime.evaluate", object{"expression": expression, "awaitPromise": true, "returnByValue": true}, &answer)
	if answer.Result.Value == nil {
		return answer.Result.Description
	}
	return fmt.Sprint(answer.Result.Value)
}

func (b *browser) await(condition string) {
	b.t.Helper()
	eventually(b.t, condition, func() bool { return b.value(condition) == "true" })
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.call("Page.navigate", object{"url": url}, nil)
	b.await(fmt.Sprintf("location.href == %q && document.readyState == 'complete'", url))
}

// enter types into whatever has the focus, and presses Enter.
func (b *browser) enter(text string) {
	b.t.Helper()
	b.call("Input.insertText", object{"text": text}, nil)
	b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": "Enter", "text": "\r"}, nil)
}

// screenshot is among the artifacts that go test -artifacts keeps.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	var image struct{ Data []byte }
	b.call("Page.captureScreenshot", object{}, &image)
	check(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+".png"), image.Data, 0o644))
}
