// Smtp receives mail, with STARTTLS, and keeps each message as a file. It relays nothing.
//
//	go run ./examples/smtp -cert cert.pem -key key.pem -dir mail &
//	swaks --server 127.0.0.1:2525 --tls --to ann@example.org
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	address := flag.String("listen", "127.0.0.1:2525", "host:port or unix:/path")
	certFile := flag.String("cert", "cert.pem", "the certificate for STARTTLS")
	keyFile := flag.String("key", "key.pem", "its private key")
	dir := flag.String("dir", "mail", "where messages are kept")
	flag.Parse()
	certificate, err := tls.LoadX509KeyPair(*certFile, *keyFile)
	check(err)
	check(os.MkdirAll(*dir, 0o700))
	stopping, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	srv := newServer(*dir, &tls.Config{Certificates: []tls.Certificate{certificate}})
	go func() {
		if err := srv.ListenAndServe(*address); stopping.Err() == nil {
			check(err)
		}
	}()
	<-stopping.Done()
	grace, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	check(srv.Shutdown(grace))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
