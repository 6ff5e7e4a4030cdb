// Package machine reads the limits that the kernel puts on this process, and yields its cores.
package machine

import (
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// SpareDescriptors is how many connections may take, which leaves some for listeners, logs and what handlers open.
func SpareDescriptors() int {
	limit := DescriptorLimit()
	return limit - min(limit/4, 256)
}

// MemoryLimit is the lowest memory limit of the process's cgroup and its ancestors, or math.MaxInt.
func MemoryLimit() int { return memoryLimit("/proc/self/cgroup", "/sys/fs/cgroup") }

func memoryLimit(membership, mount string) int {
	lowest := math.MaxInt
	groups, _ := os.ReadFile(membership) // no cgroups, no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) != 3:
		case fields[1] == "":
			lowest = min(lowest, lowestUpFrom(mount, fields[2], "memory.max"))
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			lowest = min(lowest, lowestUpFrom(path.Join(mount, "memory"), fields[2], "memory.limit_in_bytes"))
		}
	}
	return lowest
}

// lowestUpFrom passes over missing folders: a container sees its own group at the mount's root.
func lowestUpFrom(mount, group, file string) int {
	lowest := math.MaxInt
	for group = path.Join("/", group); ; group = path.Dir(group) {
		text, _ := os.ReadFile(path.Join(mount, group, file))
		if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			lowest = min(lowest, limit)
		}
		if group == "/" {
			return lowest
		}
	}
}
