//go:build !linux

package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

// upgradeSignal is SIGUSR2 on macOS and the BSDs, where it would otherwise end the process. Windows has none.
const upgradeSignal = syscall.Signal(31)

var errAlone = errors.New("upgrades and -processes need Linux")

func main() { runAndExit() }

// Without Linux, a process starts no copy of itself, so it has no lineage to speak of.
type lineage struct{}

func traceLineage() (lineage, error) { return lineage{}, nil }

func (lineage) launched() bool                { return false }
func (lineage) isChild() bool                 { return false }
func (lineage) isInit() bool                  { return false }
func (lineage) inheritedSockets() sockets.Set { return nil }
func (lineage) tellLauncher(error) bool       { return false }
func (lineage) Ready()                        {}
func (lineage) Stopping(time.Duration)        {}
func (lineage) Forward(syscall.Signal)        {}
func (lineage) Keep(<-chan os.Signal) int     { return 0 }

func (lineage) Upgrade(context.Context, sockets.Set) (int, error)                 { return 0, errAlone }
func (lineage) runChild(*settings, <-chan os.Signal, zerolog.Logger) (int, error) { return 0, errAlone }
func startMaster(int, sockets.Set, zerolog.Logger) (master, error)                { return nil, errAlone }
