package main

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/io/socket"
)

// A setter reads one flag's text into a setting. Its error says what is wanted; the caller names the flag.
type setter = func(text string) error

func into[T any](setting *T, parse func(string) (T, error)) setter {
	return func(text string) (err error) {
		*setting, err = parse(strings.TrimSpace(text))
		return err
	}
}

// limit is into for a field of hsha.Limits, where no limit is spelt hsha.Off rather than 0.
func limit[T int | time.Duration](setting *T, parse func(string) (T, error)) setter {
	return into(setting, func(text string) (T, error) {
		if strings.EqualFold(text, "off") {
			return hsha.Off, nil
		}
		value, err := parse(text)
		if value == 0 {
			value = hsha.Off
		}
		return value, err
	})
}

// list is into for a flag that may be repeated, or given a comma-separated list.
func list[T any](setting *[]T, parse func(string) (T, error)) setter {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item == "" {
				continue
			}
			value, err := parse(item)
			if err != nil {
				return err
			}
			*setting = append(*setting, value)
		}
		return nil
	}
}

func between(lowest, highest int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < lowest || n > highest {
			return 0, fmt.Errorf("want a whole number from %d to %d", lowest, highest)
		}
		return n, nil
	}
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("want %s", alternatives(choices))
	}
}

func alternatives[T ~string](choices []T) string {
	text := string(choices[0])
	for i, choice := range choices[1:] {
		separator := ", "
		if i == len(choices)-2 {
			separator = " or "
		}
		text += separator + string(choice)
	}
	return text
}

func parseSize(text string) (int, error) {
	size, err := humanize.ParseBytes(text)
	// The library would read 1,5MB as 15 MB, and round 0.5 down to 0, which means no limit.
	misread := strings.Contains(text, ",") || size == 0 && strings.ContainsAny(text, "123456789")
	misread = misread || strings.Contains(text, ".") && strings.Trim(text, "0123456789. ") == "" // the unit is missing
	if err != nil || misread || size > math.MaxInt/16 {
		return 0, errors.New("want a size such as 4096, 64KiB or 1MB")
	}
	return int(size), nil
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("want a duration such as 250ms, 30s or 2m")
	}
	return duration, nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		ip = ip.Unmap()
		return ip.Prefix(ip.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, errors.New("want a CIDR such as 10.0.0.0/8, or one IP address")
	}
	return prefix.Masked(), nil
}

// parseListen reads a place, which may follow a kind such as "udp:".
func parseListen(text string) (sockets.Address, error) {
	address := sockets.Address{Kind: sockets.Stream, Place: text}
	if kind, place, ok := strings.Cut(text, ":"); ok && slices.Contains(listenKinds(), sockets.Kind(kind)) {
		address = sockets.Address{Kind: sockets.Kind(kind), Place: place}
	}
	if address.Kind == sockets.LocalPacket {
		if address.Place == "" {
			return address, errors.New("want unixgram:/path")
		}
		address.Place = "unix:" + address.Place
	}
	if network, _ := socket.SplitAddress(address.Place); network == "unix" && address.Kind == sockets.Packet {
		return address, errors.New("want udp:host:port or unixgram:/path")
	}
	return address, checkPlace(address.Place)
}

func listenKinds() []sockets.Kind {
	kinds := []sockets.Kind{sockets.Stream}
	for _, s := range services {
		kinds = append(kinds, s.kinds...)
	}
	return kinds
}

func checkPlace(place string) error {
	if network, path := socket.SplitAddress(place); network == "unix" && path != "" {
		return nil
	}
	if host, port, err := net.SplitHostPort(place); err == nil && isPort(port) && !strings.ContainsAny(host, "/ ") {
		return nil
	}
	return errors.New("want host:port, :port, [::1]:port or unix:/path, with a port up to 65535")
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// parseEndpoint reads an address that may be turned off, so that a flag can undo an image's variable.
func parseEndpoint(text string) (string, error) {
	if text == "" || strings.EqualFold(text, "off") {
		return "", nil
	}
	return text, checkPlace(text)
}

func parseLocalEndpoint(text string) (string, error) {
	place, err := parseEndpoint(text)
	network, _ := socket.SplitAddress(place)
	if err == nil && place != "" && network == "tcp" && !admin.IsLoopback(place) {
		return "", errors.New("want a loopback address such as 127.0.0.1:6060, since it shows clients and memory")
	}
	return place, err
}
