// Package certs builds a server's TLS configuration from PEM files and keeps it in step with them.
//
// It has no goroutine and no timer: each handshake looks at the files' metadata, which costs a few microseconds.
// Unlike a watch, that also sees a file swapped behind a symbolic link, as Kubernetes and certbot do it.
package certs

import (
	"crypto/tls"
	"errors"
	"sync"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/internal/gnutls"
	"github.com/hsha-go/hsha/internal/pemfile"
)

// Files names the PEM files. ClientCA may be empty; if it is not, clients must show a certificate that it vouches for.
type Files struct {
	Cert, Key, ClientCA string
}

// A Reloader holds the last good contents of the files. Any goroutine may use it.
type Reloader struct {
	files Files
	log   zerolog.Logger

	mu      sync.Mutex
	seen    stamps
	current *tls.Config
}

// A FileError says which of the files cannot be used.
type FileError struct {
	// Role is "cert", "key" or "client-ca".
	Role string
	Err  error
}

func (e *FileError) Error() string { return e.Err.Error() }
func (e *FileError) Unwrap() error { return e.Err }

// Load reads the files for the first time. Its error is a [*FileError].
func Load(files Files, log zerolog.Logger) (*Reloader, error) {
	r := &Reloader{files: files, log: log, seen: files.stamps(), current: &tls.Config{MinVersion: tls.VersionTLS12}}
	if err := files.loadPair(r.current); err != nil {
		return nil, err
	}
	if err := files.loadClientCA(r.current); err != nil {
		return nil, err
	}
	return r, nil
}

// Config returns a configuration whose every handshake uses the newest good files.
func (r *Reloader) Config() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			now := r.files.stamps()
			r.reload(now, now.pair != r.seen.pair, now.clientCA != r.seen.clientCA)
			return gnutls.Suit(r.current, hello), nil
		},
	}
}

// Reload reads the files again whether or not they seem to have changed.
func (r *Reloader) Reload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reload(r.files.stamps(), true, r.files.ClientCA != "")
}

// reload treats the pair and the CA apart, so that a broken certificate cannot keep a withdrawn CA trusted.
func (r *Reloader) reload(now stamps, pair, clientCA bool) {
	r.seen = now
	if pair {
		r.apply("certificate", r.files.Cert, r.files.loadPair)
	}
	if clientCA {
		r.apply("client CA", r.files.ClientCA, r.files.loadClientCA)
	}
}

func (r *Reloader) apply(what, path string, load func(*tls.Config) error) {
	next := r.current.Clone()
	if err := load(next); err != nil {
		r.log.Error().Err(err).Msgf("keeping the old %s", what)
		return
	}
	r.current = next
	r.log.Info().Str("file", path).Msgf("reloaded the %s", what)
}

func (f Files) loadPair(into *tls.Config) error {
	pair, err := pemfile.Pair(f.Cert, f.Key)
	if _, key := errors.AsType[pemfile.KeyError](err); key {
		return &FileError{"key", err}
	} else if err != nil {
		return &FileError{"cert", err}
	}
	into.Certificates = []tls.Certificate{pair}
	return nil
}

func (f Files) loadClientCA(into *tls.Config) error {
	if f.ClientCA == "" {
		return nil
	}
	authorities, err := pemfile.Authorities(f.ClientCA)
	if err != nil {
		return &FileError{"client-ca", err}
	}
	into.ClientAuth, into.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	return nil
}

type stamps struct {
	pair     [2]stamp
	clientCA stamp
}

func (f Files) stamps() stamps {
	return stamps{[2]stamp{stampOf(f.Cert), stampOf(f.Key)}, stampOf(f.ClientCA)}
}
