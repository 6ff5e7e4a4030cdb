package sockets

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// Activated returns the sockets that systemd passed to this process. A socket whose FileDescriptorName is one of the
// named kinds is of that kind; any other is a [Stream], a [Packet] or a [LocalPacket].
func Activated(named []Kind) (Set, error) {
	var set Set
	for _, file := range activation.Files(true) {
		found, err := adopt(file, named)
		_ = file.Close()
		if err != nil {
			return nil, fmt.Errorf("socket %s from systemd: %w", file.Name(), err)
		}
		set = append(set, found)
	}
	return set, nil
}

func adopt(file *os.File, named []Kind) (Socket, error) {
	fd := int(file.Fd())
	style, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err != nil {
		return Socket{}, err
	}
	found := Socket{Address: Address{Kind: Stream}, handle: handle{fd}, Activated: true}
	if style == unix.SOCK_DGRAM {
		found.Kind = Packet
		if family, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_UNIX {
			found.Kind = LocalPacket
		}
		conn, err := found.PacketConn()
		if err != nil {
			return Socket{}, err
		}
		return found.keepPackets(conn)
	}
	if listening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening == 0 {
		return Socket{}, errors.New("it is not listening; set Accept=no in the socket unit")
	}
	if slices.Contains(named, Kind(file.Name())) && !Kind(file.Name()).IsPacket() {
		found.Kind = Kind(file.Name())
	}
	listener, err := found.Listener()
	if err != nil {
		return Socket{}, err
	}
	return found.keepListener(listener)
}
