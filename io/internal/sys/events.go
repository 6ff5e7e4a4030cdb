package sys

// Events is a set of conditions of a descriptor.
type Events uint8

// Package poller documents them.
const (
	Readable Events = 1 << iota
	Writable
	Hangup
	Failed
)
