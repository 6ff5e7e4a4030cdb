package syslog

import (
	"crypto/tls"
	"errors"
	"slices"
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
		// When Go asks for a certificate in TLS 1.3, GnuTLS withholds one that has an RSA key. In 1.2 it sends it.
		if isGnuTLS(hello) && chosen.ClientAuth != tls.NoClientCert && chosen.MinVersion <= tls.VersionTLS12 &&
			slices.Contains(hello.SupportedVersions, tls.VersionTLS12) {
			chosen = chosen.Clone()
			chosen.MaxVersion = tls.VersionTLS12
		}
		return chosen, nil
	}
	return adapted
}

// isGnuTLS goes by the record_size_limit extension of RFC 8449, which OpenSSL, Go and Java do not send.
func isGnuTLS(hello *tls.ClientHelloInfo) bool {
	const recordSizeLimit = 28
	return slices.Contains(hello.Extensions, recordSizeLimit)
}

// isAnonymous reports that GnuTLS has no certificate to work with. It then gives up TLS 1.3, and yet lists only that
// version's suites.
func isAnonymous(hello *tls.ClientHelloInfo) bool {
	const tls13Suites = 0x13
	return !slices.Contains(hello.SupportedVersions, tls.VersionTLS13) &&
		!slices.ContainsFunc(hello.CipherSuites, func(suite uint16) bool { return suite>>8 != tls13Suites })
}
