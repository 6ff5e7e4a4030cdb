package httpd

import (
	"cmp"
	"crypto/tls"
	"slices"
)

// The protocols' names in a TLS handshake.
const alpnHTTP1, alpnHTTP2 = "http/1.1", "h2"

// negotiating returns a copy of config in which every client can negotiate a protocol that is served.
func (h *http2Service) negotiating(config *tls.Config) *tls.Config {
	if config == nil || len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return config // The server refuses one that has no certificate.
	}
	choose, base := config.GetConfigForClient, withProtocols(config)
	base.GetConfigForClient = func(hello *tls.ClientHelloInfo) (chosen *tls.Config, err error) {
		if choose != nil {
			if chosen, err = choose(hello); err != nil {
				return nil, err
			}
		}
		if !h.crowded() || !slices.Contains(hello.SupportedProtos, alpnHTTP1) {
			return withProtocols(chosen), nil
		}
		chosen = withProtocols(cmp.Or(chosen, base))
		chosen.NextProtos = withoutHTTP2(chosen.NextProtos)
		return chosen, nil
	}
	return base
}

func withoutHTTP2(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return name == alpnHTTP2 })
}

// withProtocols always offers HTTP/1.1, and HTTP/2 first unless the list names HTTP/1.1 without it.
func withProtocols(config *tls.Config) *tls.Config {
	if config == nil {
		return nil
	}
	offered := slices.Clone(config.NextProtos)
	if !slices.Contains(offered, alpnHTTP1) {
		if !slices.Contains(offered, alpnHTTP2) {
			offered = append(offered, alpnHTTP2)
		}
		offered = append(offered, alpnHTTP1)
	}
	if !suitsHTTP2(config) || !hasHTTP2() {
		offered = withoutHTTP2(offered)
	}
	config = config.Clone()
	config.NextProtos = offered
	return config
}

// suitsHTTP2 reports whether config has the version and cipher that RFC 9113, section 9.2, requires.
func suitsHTTP2(config *tls.Config) bool {
	if config.MaxVersion != 0 && config.MaxVersion < tls.VersionTLS12 {
		return false
	}
	return config.CipherSuites == nil || config.MinVersion >= tls.VersionTLS13 ||
		slices.Contains(config.CipherSuites, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256) ||
		slices.Contains(config.CipherSuites, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)
}
