// Package gnutls lets the clients that are built on GnuTLS, such as Debian's wget and rsyslog, show their certificates.
package gnutls

import (
	"crypto/tls"
	"slices"
)

// Suit returns the configuration to use for a client: the given one, or a copy that keeps to TLS 1.2.
// When Go asks for a certificate in TLS 1.3, GnuTLS withholds one that has an RSA key. In 1.2 it sends it.
func Suit(config *tls.Config, hello *tls.ClientHelloInfo) *tls.Config {
	if !isGnuTLS(hello) || config.ClientAuth == tls.NoClientCert || config.MinVersion > tls.VersionTLS12 ||
		!slices.Contains(hello.SupportedVersions, tls.VersionTLS12) {
		return config
	}
	config = config.Clone()
	config.MaxVersion = tls.VersionTLS12
	return config
}

// isGnuTLS goes by the record_size_limit extension of RFC 8449, which OpenSSL, Go and Java do not send.
// Firefox does, but beside delegated_credentials.
func isGnuTLS(hello *tls.ClientHelloInfo) bool {
	const recordSizeLimit, delegatedCredentials = 28, 34
	return slices.Contains(hello.Extensions, recordSizeLimit) && !slices.Contains(hello.Extensions, delegatedCredentials)
}
