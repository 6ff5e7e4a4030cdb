package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// attachDelay gives perf or strace time to attach.
const attachDelay = 500 * time.Millisecond

// An observer starts watching a trial, and returns how to stop.
type observer func() (stop func() error, err error)

// observe starts the observers that the runner and the server call for.
func (t *Trial) observe() (stop func() error, err error) {
	var stops []func() error
	stop = func() (err error) {
		for _, stop := range stops {
			err = errors.Join(err, stop())
		}
		return err
	}
	for _, each := range []struct {
		wanted bool
		start  observer
	}{{t.runner.Attach != "", t.attach}, {t.server.profile != "", t.profile}, {t.server.admin != "", t.scrape}} {
		if !each.wanted {
			continue
		}
		started, err := each.start()
		if err != nil {
			return nil, errors.Join(err, stop())
		}
		stops = append(stops, started)
	}
	return stop, nil
}

func (t *Trial) attach() (func() error, error) {
	line := strings.NewReplacer("{server}", strconv.Itoa(t.server.pid), "{load}", strconv.Itoa(os.Getpid())).
		Replace(t.runner.Attach)
	ctx, interrupt := context.WithCancel(t.ctx)
	cmd := groupCommand(ctx, syscall.SIGINT, "sh", "-c", "exec "+line)
	cmd.Stdout, cmd.Stderr = t.runner.Progress, t.runner.Progress
	if err := cmd.Start(); err != nil {
		interrupt()
		return nil, err
	}
	time.Sleep(attachDelay)
	return func() error {
		interrupt()
		_ = cmd.Wait() // it ends by our signal, and its own output tells of any other trouble
		return nil
	}, nil
}

// profile follows package service: SIGUSR1 starts the profile, and the file appears, whole, after a second one.
func (t *Trial) profile() (func() error, error) {
	_ = os.Remove(t.server.profile) // the last round's, if there is one
	toggle := func() error { return syscall.Kill(t.server.pid, syscall.SIGUSR1) }
	return func() error {
		err := toggle()
		if err != nil {
			return err
		}
		for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(settle) {
			if _, err = os.Stat(t.server.profile); err == nil {
				break
			}
		}
		return err
	}, toggle()
}

// scrape reads the metrics early enough that even a short trial pays for it once, and then every second.
func (t *Trial) scrape() (func() error, error) {
	if err := readMetrics(t.server.admin); err != nil { // the first reading also pays for setting up
		return nil, err
	}
	stop, result := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		for delay := min(t.Duration/2, time.Second); err == nil; delay = time.Second {
			select {
			case <-stop:
				result <- nil
				return
			case <-time.After(delay):
				err = readMetrics(t.server.admin)
			}
		}
		result <- err
	}()
	return func() error {
		close(stop)
		return <-result
	}, nil
}

func readMetrics(address string) error {
	client := http.Client{Timeout: startTimeout}
	response, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET /metrics: %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
