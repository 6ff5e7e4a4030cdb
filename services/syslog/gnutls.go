package syslog

import (
	"crypto/tls"
	"errors"
	"slices"

	"github.com/hsha-go/hsha/internal/gnutls"
)

var errAnonymous = errors.New("the sender offers only anonymous ciphers, as rsyslog's omrelp does with GnuTLS and " +
	`no certificate of its own: give it tls.myCert and tls.myPrivKey, or load it with tls.tlsLib="openssl"`)

// suitingGnuTLS adapts a configuration to the library with which rsyslog is usually built.
func suitingGnuTLS(config *tls.Config) *tls.Config {
	if config == nil {
		return nil
	}
	adapted := config.Clone()
	adapted.GetConfigForClient = func(hello *tls.ClientHelloInfo) (chosen *tls.Config, err error) {
		if isAnonymous(hello) {
			return nil, errAnonymous
		}
		if config.GetConfigForClient != nil {
			if chosen, err = config.GetConfigForClient(hello); err != nil {
				return nil, err
			}
		}
		if chosen == nil {
			chosen = config
		}
		return gnutls.Suit(chosen, hello), nil
	}
	return adapted
}

// isAnonymous reports that GnuTLS has no certificate to work with. It then gives up TLS 1.3, and yet lists only that
// version's suites.
func isAnonymous(hello *tls.ClientHelloInfo) bool {
	const tls13Suites = 0x13
	return !slices.Contains(hello.SupportedVersions, tls.VersionTLS13) &&
		!slices.ContainsFunc(hello.CipherSuites, func(suite uint16) bool { return suite>>8 != tls13Suites })
}
