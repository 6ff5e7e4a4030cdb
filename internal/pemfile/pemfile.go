// Package pemfile reads certificates and keys, and names the file that is at fault. Any goroutine may use it.
package pemfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
)

// A KeyError is a failure of [Pair] that lies with the key.
type KeyError struct{ error }

func (e KeyError) Unwrap() error { return e.error }

// Pair reads a certificate chain and its private key.
func Pair(certPath, keyPath string) (pair tls.Certificate, err error) {
	chain, _, err := readCertificates(certPath)
	if err != nil {
		return pair, err
	}
	key, err := readPEM(keyPath)
	if err != nil {
		return pair, KeyError{err}
	}
	if pair, err = tls.X509KeyPair(chain, key); err != nil {
		return pair, KeyError{fmt.Errorf("%s: %w", keyPath, err)}
	}
	return pair, nil
}

// Authorities reads the certificates that are to be trusted.
func Authorities(path string) (*x509.CertPool, error) {
	_, authorities, err := readCertificates(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, authority := range authorities {
		pool.AddCert(authority)
	}
	return pool, nil
}

// readCertificates refuses a file with a damaged block. The standard loaders pass over one in silence, which would
// turn a half-written file into a shorter chain.
func readCertificates(path string) (text []byte, found []*x509.Certificate, err error) {
	if text, err = readPEM(path); err != nil {
		return nil, nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
		found = append(found, certificate)
	}
	if len(found) < bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, nil, fmt.Errorf("%s: a PEM certificate is cut short or damaged", path)
	}
	if len(found) == 0 {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return text, found, nil
}

func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\uFEFF")), err // a byte-order mark would hide the first block
}
