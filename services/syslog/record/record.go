// Package record is the log record: its fields, how it is parsed from RFC 5424 and RFC 3164 form, and how it is
// written as a line of text or JSON. It does no I/O and has no goroutines.
package record

import "time"

// A Record is one log message. Its byte slices point into the message that it was parsed from.
//
// Message may hold any bytes. Data is valid UTF-8 without NUL. The other fields are printable ASCII without spaces,
// and empty where the sender gave none.
type Record struct {
	// Time is the sender's stamp, or Received where there was none.
	Time time.Time
	// Received is when the message arrived.
	Received time.Time
	// Peer is the address that the message came from.
	Peer []byte
	// Host is the machine that the message names, or Peer where it names none.
	Host []byte
	// App and PID are the program and its process.
	App, PID []byte
	// MsgID and Data are RFC 5424's message type and structured data, as sent. A Cisco device's MsgID is its counter.
	MsgID, Data []byte
	// Message is the text alone, without header, tag, structured data or byte-order mark.
	Message []byte

	Facility Facility
	Severity Severity
	Flags    Flags
}

// Flags says what was wrong with a message. The values are stored in databases, so they never change.
type Flags uint8

const (
	// Unparsed marks a message whose header was not wholly understood. What was not is left in Message.
	Unparsed Flags = 1 << iota
	// Truncated marks a message that was longer than the limit, or whose connection may have ended inside it.
	Truncated
	// Guessed marks a message whose Host, App or PID is a guess, since its header could be read in several ways.
	Guessed
	// DoubtfulTime marks a Time that is far from Received, and may be in another zone or from a clock that is not set.
	DoubtfulTime
)

// An Origin says when and from where a message arrived.
type Origin struct {
	Received time.Time
	Peer     []byte
	// Certified has the names in the sender's certificate, if it showed one that was verified.
	Certified [][]byte
}
