package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"net"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/hsha-go/hsha/io/socket"
	"github.com/hsha-go/hsha/netcal"
)

// A target is the NetCal server that calc and load talk to, as their flags describe it.
type target struct {
	address                 string
	timeout                 time.Duration
	tls                     bool
	ca, cert, key, hostname string
}

func declareTarget(flags *flag.FlagSet) *target {
	t := new(target)
	flags.StringVar(&t.address, "addr", "127.0.0.1:8888", "the server's `address`: host:port, [::1]:port or unix:/path")
	flags.DurationVar(&t.timeout, "timeout", 10*time.Second, "how long to wait for a connection or a reply")
	flags.BoolVar(&t.tls, "tls", false, "use TLS; any other -tls flag implies it")
	flags.StringVar(&t.ca, "tls-ca", "", "trust the certificates in this PEM `file` instead of the system's")
	flags.StringVar(&t.cert, "tls-cert", "", "present the client certificate in this PEM `file`")
	flags.StringVar(&t.key, "tls-key", "", "the PEM `file` with the key of -tls-cert")
	flags.StringVar(&t.hostname, "tls-server-name", "", "the `name` that the server's certificate must have "+
		"(default: the host of -addr)")
	return t
}

// dialer checks the flags and reads the files that they name.
func (t *target) dialer() (netcal.Dialer, error) {
	dialer := netcal.Dialer{Timeout: t.timeout}
	network, rest := socket.SplitAddress(t.address)
	if _, _, err := net.SplitHostPort(rest); network == "tcp" && err != nil {
		return dialer, usagef("-addr %q is neither host:port nor unix:/path", t.address)
	}
	switch {
	case t.timeout <= 0:
		return dialer, usagef("-timeout must be positive")
	case !t.tls && t.ca+t.cert+t.key+t.hostname == "":
		return dialer, nil
	case network == "unix" && t.hostname == "":
		return dialer, usagef("TLS on a unix socket needs -tls-server-name")
	}
	var err error
	dialer.TLS, err = t.tlsConfig()
	return dialer, err
}

func (t *target) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.hostname}
	if t.ca != "" {
		pem, err := os.ReadFile(t.ca)
		if err != nil {
			return nil, usagef("-tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, usagef("-tls-ca: %s holds no PEM certificate", t.ca)
		}
	}
	if (t.cert == "") != (t.key == "") {
		return nil, usagef("-tls-cert and -tls-key go together")
	}
	if t.cert != "" {
		certificate, err := tls.LoadX509KeyPair(t.cert, t.key)
		if err != nil {
			return nil, usagef("-tls-cert and -tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// isTerminal takes a standard stream, as a reader or a writer.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
