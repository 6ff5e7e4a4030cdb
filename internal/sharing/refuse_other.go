//go:build !linux

package sharing

// RefuseNew reports false: only Linux can do that.
func RefuseNew(int) bool { return false }

// Refuses reports false.
func Refuses(int) bool { return false }
