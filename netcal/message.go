package netcal

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hsha-go/hsha/codec"
)

// A Request asks for X Op Y, where Op is one of + - * / and %.
type Request struct {
	X  int32
	Op byte
	Y  int32
}

// ParseRequest reads an expression such as "6 * 7", or a JSON request, by the server's rules. If the server would
// refuse it without calculating, the error is the [*Error] that it would give.
func ParseRequest(text []byte) (Request, error) {
	c, _, _ := parse(text[skipSpace(text, 0):])
	if refusal := c.refusal(); refusal != success {
		return Request{}, refusal.reply(0).Err()
	}
	return Request{X: int32(c.x), Op: byte(c.op), Y: int32(c.y)}, nil
}

// AppendFrame appends the request as most existing clients send it: JSON in a CRLF frame.
func (r Request) AppendFrame(dst []byte) []byte {
	payload := make([]byte, 0, 64)
	payload = appendInt(append(payload, `{"oper":`...), int32(r.Op))
	payload = appendInt(append(payload, `,"x":`...), r.X)
	payload = appendInt(append(payload, `,"y":`...), r.Y)
	return appendFrame(dst, append(payload, "}\n"...), 0)
}

// A Reply is the server's answer to one request. Result is 0 unless Code is [Success].
type Reply struct {
	Code   Code
	Desc   string
	Result int32
}

// Err is nil for a success, and otherwise an [*Error].
func (r Reply) Err() error {
	if r.Code == Success {
		return nil
	}
	return &Error{Code: r.Code, Desc: r.Desc}
}

// An Error is a request that was refused, as opposed to one that could not be delivered.
type Error struct {
	Code Code
	Desc string
}

func (e *Error) Error() string { return e.Desc }

// ErrProtocol says that the peer sent something other than the NetCal reply it owed.
var ErrProtocol = errors.New("not a NetCal reply")

// MaxReplySize is the most bytes that [DecodeReply] needs to see at once.
const MaxReplySize = 1024

// DecodeReply reads the framed JSON reply at the start of data and says how many bytes it took, or 0 if more must
// arrive first. Its errors wrap [ErrProtocol].
func DecodeReply(data []byte) (reply Reply, size int, err error) {
	if len(data) == 0 {
		return Reply{}, 0, nil
	}
	frame, err := findReply(data)
	if frame.Size == 0 {
		return Reply{}, 0, err
	}
	reply, ok := parseReply(data[skipSpace(data[:frame.End], frame.Start):frame.End])
	if !ok {
		return Reply{}, 0, notAReply(data)
	}
	return reply, frame.Size, nil
}

// findReply returns the zero Frame if more must arrive first, or with an error.
func findReply(data []byte) (codec.Frame, error) {
	frame, err := new(framing).Decode(&codec.Input{Data: data, Max: MaxReplySize - maxLengthDigits - 2*len(crlf)})
	if err != nil || frame.Start == 0 && (frame.Size > 0 || !isDigit(data[0])) {
		return codec.Frame{}, notAReply(data)
	}
	return frame, nil
}

func notAReply(data []byte) error {
	return fmt.Errorf("%w: %q", ErrProtocol, string(data[:min(len(data), 64)]))
}

// parseReply matches the replies that this package writes, and leaves other servers' spellings to encoding/json.
func parseReply(payload []byte) (Reply, bool) {
	for o, head := range &jsonHeads[jsonPlain] {
		if len(payload) > len(head) && string(payload[:len(head)]) == head {
			result, end, fault := scanNumber(payload, len(head))
			if fault == success && fits(result) && string(payload[end:]) == "}\n" {
				return outcome(o).reply(int32(result)), true
			}
		}
	}
	var members struct {
		Code   *Code
		Desc   string
		Result *int32
	}
	if json.Unmarshal(payload, &members) != nil || members.Code == nil || members.Result == nil {
		return Reply{}, false
	}
	if members.Desc == "" {
		members.Desc = fmt.Sprintf("code %d", *members.Code)
	}
	return Reply{Code: *members.Code, Desc: members.Desc, Result: *members.Result}, true
}

// replyFraming is the client's side of the protocol. Requests and answers are both whole frames.
type replyFraming struct{}

func (replyFraming) Encode(dst, frame []byte, _ codec.Tag) ([]byte, error) {
	return append(dst, frame...), nil
}

func (replyFraming) Decode(in *codec.Input) (codec.Frame, error) {
	frame, err := findReply(in.Data)
	return codec.Frame{End: frame.Size, Size: frame.Size}, err
}
