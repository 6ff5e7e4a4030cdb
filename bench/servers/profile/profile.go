// Package profile lets the runner take a server's CPU profile over exactly the measured time.
// One goroutine of its own waits for the signals.
package profile

import (
	"bytes"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

// Flag adds -cpuprofile. With it, one SIGUSR1 starts a profile and the next makes the file appear, whole.
func Flag() {
	flag.Func("cpuprofile", "write the CPU profile between two SIGUSR1s to this `file`", func(path string) error {
		signals := make(chan os.Signal, 2)
		signal.Notify(signals, syscall.SIGUSR1)
		go func() {
			for range signals {
				if err := record(path, signals); err != nil {
					log.Fatal(err)
				}
			}
		}()
		return nil
	})
}

func record(path string, until <-chan os.Signal) error {
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return err
	}
	<-until
	pprof.StopCPUProfile()
	return errors.Join(os.WriteFile(path+".part", profile.Bytes(), 0o644), os.Rename(path+".part", path))
}
