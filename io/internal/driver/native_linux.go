package driver

import "github.com/hsha-go/hsha/io/poller"

func openNative(config Config) (Streams, poller.Poller, error) {
	open := poller.NewEpoll
	switch config.Name {
	case "poll":
		open = poller.NewPoll
	case "select":
		open = poller.NewSelect
	case "uring":
		d, err := newUring(config)
		return d, d.ring, err
	}
	p, err := open()
	if err != nil {
		return nil, nil, err
	}
	return newReadiness(p.EdgeTriggered()), p, nil
}
