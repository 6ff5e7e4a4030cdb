package main

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/internal/memory"
)

const framesPerMemory = 4 // as hsha.Limits demands

// A portion is one of several parts, numbered from 0. The first parts take what does not divide evenly.
type portion struct{ index, of int }

func (p portion) take(whole int) int {
	if p.index < whole%p.of {
		return whole/p.of + 1
	}
	return whole / p.of
}

// connsIn is the default of -max-conns for one process. Each has descriptors of its own, but they share the container.
func (s *settings) connsIn(container, budget int, process portion, filePerConn bool) int {
	descriptors, cost := machine.SpareDescriptors(), memory.ConnCost
	if s.tls.Cert != "" || s.poller == hsha.Net {
		cost = memory.TLSConnCost
	}
	if filePerConn {
		// A file stays open only while its handler runs, and the budget bounds those.
		files := descriptors / 2
		if budget != hsha.Off {
			files = min(files, budget/memory.HandlerCost+hsha.DefaultWorkers)
		}
		descriptors -= files
	}
	return max(min(descriptors, memory.ConnsIn(process.take(container), cost)), 1)
}

// share gives the limits of one process. With filePerConn, each connection may hold a second descriptor.
func (s *settings) share(process portion, filePerConn bool) (hsha.Limits, error) {
	// The defaults are read apart from the given values, so that a conflict is reported in terms of flags.
	defaults, err := hsha.Limits{MaxFrame: s.limits.MaxFrame}.Resolved()
	if err != nil {
		return hsha.Limits{}, err
	}
	limits, each := s.limits, ""
	if process.of > 1 {
		each = fmt.Sprintf(" for each of %s %d", s.named("processes"), process.of)
	}

	least := max(framesPerMemory*defaults.MaxFrame, 1)
	if limits.MaxMemory == 0 {
		limits.MaxMemory = max(process.take(defaults.MaxMemory), least)
	} else if limits.MaxMemory != hsha.Off {
		if limits.MaxMemory = process.take(limits.MaxMemory); limits.MaxMemory < least {
			return limits, fmt.Errorf("%s must be at least %d times %s, which makes %s%s", s.named("max-memory"),
				framesPerMemory, s.named("max-frame"), humanize.IBytes(uint64(least)), each)
		}
	}

	if limits.MaxConns == 0 {
		limits.MaxConns = s.connsIn(machine.MemoryLimit(), limits.MaxMemory, process, filePerConn)
	} else if limits.MaxConns > 0 {
		if limits.MaxConns = process.take(limits.MaxConns); limits.MaxConns == 0 {
			return limits, fmt.Errorf("%s must be at least 1%s", s.named("max-conns"), each)
		}
	}
	return limits, nil
}
