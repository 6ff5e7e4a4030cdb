//go:build !unix

package machine

// DescriptorLimit stands in for a limit that this system does not have.
func DescriptorLimit() int { return 1 << 16 }
