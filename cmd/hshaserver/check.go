package main

import (
	"errors"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/cmd/internal/certs"
	"github.com/hsha-go/hsha/services/httpd/site"
)

// checkFiles reads the files that a start would, and changes none.
func (s *settings) checkFiles() error {
	if _, err := s.loadCerts(zerolog.Nop()); err != nil {
		return err
	}
	if _, err := s.pidFile.read(); err != nil {
		return usagef("%s: %w", s.named("pid-file"), err)
	}
	if _, err := site.New(s.text("root")); err != nil {
		return usagef("%s: %w", s.named("root"), err)
	}
	return checkSyslog(s.flags)
}

// text is the value of a service's flag.
func (s *settings) text(flagName string) string { return s.flags.Lookup(flagName).Value.String() }

// loadCerts returns nil if there is no TLS.
func (s *settings) loadCerts(log zerolog.Logger) (*certs.Reloader, error) {
	if s.tls.Cert == "" {
		return nil, nil
	}
	loaded, err := certs.Load(s.tls, log)
	if file, failed := errors.AsType[*certs.FileError](err); failed {
		return nil, usagef("%s: %w", s.named("tls-"+file.Role), err)
	}
	return loaded, err
}
