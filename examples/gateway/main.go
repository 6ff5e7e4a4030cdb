// Gateway keeps connections to devices. A device logs in, keeps a heartbeat, reports readings that are acknowledged
// once they are on disk, and takes commands that an operator addresses to its id. examples/README.md shows a session.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	deviceAddress := flag.String("listen", "127.0.0.1:8888", "where devices connect")
	operatorAddress := flag.String("operators", "unix:gateway.sock", "where operators connect, with no login")
	path := flag.String("journal", "readings.log", "the `file` that readings are added to")
	flag.Parse()
	secret := os.Getenv("GATEWAY_SECRET")
	if secret == "" {
		return errors.New("set GATEWAY_SECRET to the key that the devices' tokens are made with")
	}
	file, err := openJournal(*path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // whatever was acknowledged has been synced

	g := newGateway(secret, file)
	devices, operators := g.deviceServer(), g.operatorServer()
	stopping, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	failed := make(chan error, 2)
	go func() { failed <- devices.ListenAndServe(*deviceAddress) }()
	go func() { failed <- operators.ListenAndServe(*operatorAddress) }()
	select {
	case err = <-failed:
	case <-stopping.Done():
	}
	// Shutdown waits for deferred replies, so every reading that was read is committed and acknowledged.
	grace, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	return errors.Join(err, operators.Shutdown(grace), devices.Shutdown(grace))
}
