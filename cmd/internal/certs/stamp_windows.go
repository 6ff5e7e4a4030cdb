package certs

import "os"

// A stamp changes whenever a file is written, replaced or removed.
type stamp struct{ size, written int64 }

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano()}
}
