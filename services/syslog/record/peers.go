package record

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Peers selects senders by their address. The zero Peers selects every sender.
type Peers struct {
	wanted, unwanted []netip.Prefix
}

// LocalPeer is the Peer of a record from a unix socket. As a prefix, it is the zero one.
const LocalPeer = "localhost"

// ParsePeers reads addresses, networks such as 10.0.0.0/8, and "localhost". "!" before one excludes it.
func ParsePeers(words []string) (peers Peers, err error) {
	peers.wanted, peers.unwanted, err = parseEach(words, parseNetwork)
	return peers, err
}

func parseNetwork(word string) (network netip.Prefix, err error) {
	if strings.EqualFold(word, LocalPeer) {
		return netip.Prefix{}, nil
	}
	if address, err := netip.ParseAddr(word); err == nil {
		network = netip.PrefixFrom(address, address.BitLen())
	} else if network, err = netip.ParsePrefix(word); err != nil {
		return network, fmt.Errorf("%q is not an address, a network such as 10.1.0.0/16, or localhost", word)
	}
	// An IPv4 sender's address is kept in its short form, even if it reached an IPv6 socket.
	if mappedBits := 96; network.Addr().Is4In6() && network.Bits() >= mappedBits {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedBits)
	}
	return network, nil
}

// IsZero reports that no address was given.
func (p *Peers) IsZero() bool { return len(p.wanted)+len(p.unwanted) == 0 }

// Selects reports whether a record's Peer is wanted. "localhost" is a unix socket or a loopback address.
func (p *Peers) Selects(peer []byte) bool {
	if p.IsZero() {
		return true
	}
	var address netip.Addr
	if string(peer) != LocalPeer {
		address, _ = netip.ParseAddr(string(peer)) // what is no address is in no network
	}
	holds := func(network netip.Prefix) bool {
		if !network.IsValid() {
			return string(peer) == LocalPeer || address.IsLoopback()
		}
		return network.Contains(address.WithZone(""))
	}
	return (len(p.wanted) == 0 || slices.ContainsFunc(p.wanted, holds)) && !slices.ContainsFunc(p.unwanted, holds)
}

// Exact lists the wanted addresses as records have them, if each stands for only one.
func (p *Peers) Exact() (addresses []string) {
	for _, network := range p.wanted {
		if !network.IsSingleIP() || network.Addr().IsLinkLocalUnicast() { // that has a zone
			return nil
		}
		addresses = append(addresses, network.Addr().String())
	}
	return addresses
}
