//go:build !linux

package linuxonly

const _ int = "hsha needs Linux: build with GOOS=linux, or run it in Docker"
