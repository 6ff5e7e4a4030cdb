// Package linuxonly fails to compile on any other system. Every package that makes Linux system calls imports it,
// so such a build stops with one plain message instead of a page of undefined names.
package linuxonly
