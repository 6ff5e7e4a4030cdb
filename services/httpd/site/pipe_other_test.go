//go:build !unix

package site

// makePipe makes nothing, since a folder cannot hold a pipe here.
func makePipe(string) error { return nil }
