package spool

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha/services/syslog/framing"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// A Parcel is the messages of one request that go to one sink. They wait unparsed: a record is a hundred times the
// size of the shortest message, and the server's limits count only the messages.
type Parcel struct {
	Origin  record.Origin
	Receipt *Receipt

	messages []byte // each after a varint of twice its length, plus 1 if it is truncated
	count    int
	borrowed *large
}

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

// Add copies a message into the parcel.
func (p *Parcel) Add(message framing.Message) {
	prefix := uint64(len(message.Text)) << 1
	if message.Truncated {
		prefix |= 1
	}
	p.messages = append(binary.AppendUvarint(p.messages, prefix), message.Text...)
	p.count++
}

// unpack parses each message into scratch and adds it to the sink's batch.
func (p *Parcel) unpack(into sink.Sink, scratch *record.Record) {
	for rest := p.messages; len(rest) > 0; {
		prefix, start := binary.Uvarint(rest)
		end := start + int(prefix>>1)
		scratch.Parse(rest[start:end], p.Origin)
		if prefix&1 != 0 {
			scratch.Flags |= record.Truncated
		}
		into.Add(scratch)
		rest = rest[end:]
	}
}

// A Reply is a request's deferred answer, such as *hsha.Reply.
type Reply interface {
	Done(reply []byte, err error)
}

// A Receipt answers a request once every sink has committed its parcel.
type Receipt struct {
	reply   Reply
	answer  []byte
	waiting atomic.Int32
}

// NewReceipt waits for the given number of parcels. An answer is a promise to the sender, so sinks commit a parcel
// that has one durably. With a nil answer, nothing is sent.
func NewReceipt(reply Reply, answer []byte, parcels int) *Receipt {
	r := &Receipt{reply: reply, answer: answer}
	r.waiting.Store(int32(parcels))
	return r
}

func (r *Receipt) committed() {
	if r.waiting.Add(-1) == 0 {
		r.reply.Done(r.answer, nil)
	}
}

// fail leaves the count above zero, so the other sinks cannot complete the receipt.
func (r *Receipt) fail(err error) { r.reply.Done(nil, err) }
