package spool

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/hsha-go/hsha/services/syslog/framing"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// A Parcel is the messages of one request that go to one sink. They wait unparsed: a record is a hundred times the
// size of the shortest message, and the server's limits count only the messages.
type Parcel struct {
	Origin record.Origin
	To     *Spool
	// Sink is the bit that stands for To in the sets of sinks that Add is given.
	Sink uint64

	messages []byte // each after a varint of its length and marks
	count    int
	borrowed *large
	// company has each different set of other sinks that a message goes to; alone says that one has none.
	company []uint64
	alone   bool

	receipt *receipt
	// released says that the receipt waits no longer, so the spool alone answers for the parcel's memory.
	released bool
}

// The marks in the low bits of a message's prefix.
const (
	truncated = 1 << iota
	// tallied is on one copy of each message, so that the statistics count it once.
	tallied
	markBits = iota
)

// A large parcel holds a full run of messages. Under load nearly all are large, so their memory is reused.
type large [framing.MaxRun + framing.MaxRun/32]byte

var spare = sync.Pool{New: func() any { return new(large) }}

// Reserve makes room in an empty parcel for the messages of a request of the given size.
func (p *Parcel) Reserve(size int) {
	size += size/64 + binary.MaxVarintLen32
	if size > len(large{})*3/4 && size <= len(large{}) {
		p.borrowed = spare.Get().(*large)
		p.messages = p.borrowed[:0]
	} else {
		p.messages = make([]byte, 0, size)
	}
}

// recycle may be called once no sink holds the parcel's records.
func (p *Parcel) recycle() {
	if p.borrowed != nil {
		spare.Put(p.borrowed)
	}
}

// footprint is about the memory that the parcel holds.
func (p *Parcel) footprint() int {
	const bookkeeping = 256
	return cap(p.messages) + bookkeeping
}

// Add copies into the parcel a message that goes to the given sinks, the parcel's among them.
func (p *Parcel) Add(message framing.Message, sinks uint64) {
	prefix := uint64(len(message.Text)) << markBits
	if message.Truncated {
		prefix |= truncated
	}
	if sinks&(p.Sink-1) == 0 {
		prefix |= tallied
	}
	p.messages = append(binary.AppendUvarint(p.messages, prefix), message.Text...)
	p.count++
	if others := sinks &^ p.Sink; others == 0 {
		p.alone = true
	} else if !p.alone && !slices.Contains(p.company, others) {
		p.company = append(p.company, others)
	}
}

// coveredBy reports that each message also goes to one of the sinks, or to one of those that keep records if its own
// does: a line on the screen is no substitute for a row in a database. Nothing stands in for a server that acknowledges
// records, to a sender that is promised they have arrived.
func (p *Parcel) coveredBy(sinks, keeping uint64) bool {
	keeps, forwards := p.To.keeps.Load(), p.To.forwards.Load()
	if keeps && forwards && p.receipt.Answer != nil {
		return false
	}
	if keeps || forwards {
		sinks = keeping
	}
	return !p.alone && !slices.ContainsFunc(p.company, func(others uint64) bool { return others&sinks == 0 })
}

func (p *Parcel) storedElsewhere() bool {
	return p.released || p.coveredBy(p.receipt.delivered.Load(), p.receipt.stored.Load())
}

func (p *Parcel) abandoned() bool { return !p.released && p.receipt.abandoned(p.Origin.Received) }

// unpack parses each message into scratch and adds it to the sink's batch. It counts those that were not understood.
func (p *Parcel) unpack(into sink.Sink, scratch *record.Record) (unparsed uint64) {
	for rest := p.messages; len(rest) > 0; {
		prefix, start := binary.Uvarint(rest)
		end := start + int(prefix>>markBits)
		scratch.Parse(rest[start:end], p.Origin)
		if prefix&truncated != 0 {
			scratch.Flags |= record.Truncated
		}
		if prefix&tallied != 0 && scratch.Flags&record.Unparsed != 0 {
			unparsed++
		}
		into.Add(scratch)
		rest = rest[end:]
	}
	return unparsed
}
