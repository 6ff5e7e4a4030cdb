package uplink

import (
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/hsha-go/hsha/internal/pemfile"
)

// A Target is the next server, and how to speak to it.
type Target struct {
	// Address is "host:port".
	Address   string
	RELP, TLS bool
	// These name PEM files. Without CA the system's authorities are trusted. Cert and Key identify this server.
	CA, Cert, Key string
}

// ParseTarget reads "relp:HOST:PORT" or "tcp:HOST:PORT", with "+tls" before the first colon for TLS.
func ParseTarget(text string) (t Target, err error) {
	var scheme string
	scheme, t.Address, _ = strings.Cut(strings.TrimSpace(text), ":")
	scheme, t.TLS = strings.CutSuffix(strings.ToLower(scheme), "+tls")
	t.RELP = scheme == "relp"
	host, port, _ := net.SplitHostPort(t.Address)
	number, err := strconv.ParseUint(port, 10, 16)
	if !t.RELP && scheme != "tcp" || host == "" || strings.ContainsAny(host, "/ ") || err != nil || number == 0 {
		return t, fmt.Errorf("%q is not relp:HOST:PORT, tcp:HOST:PORT, relp+tls:HOST:PORT or tcp+tls:HOST:PORT", text)
	}
	return t, nil
}

// String is what ParseTarget reads.
func (t Target) String() string {
	scheme := "tcp"
	if t.RELP {
		scheme = "relp"
	}
	if t.TLS {
		scheme += "+tls"
	}
	return scheme + ":" + t.Address
}

// LoadTLS reads the target's files. It returns nil for a target without TLS.
func (t Target) LoadTLS() (config *tls.Config, err error) {
	if !t.TLS {
		return nil, nil
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		if config.RootCAs, err = pemfile.Authorities(t.CA); err != nil {
			return nil, err
		}
	}
	if t.Cert != "" {
		pair, err := pemfile.Pair(t.Cert, t.Key)
		if err != nil {
			return nil, err
		}
		// Left to choose, crypto/tls withholds a certificate whose authority the server has not named.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}
