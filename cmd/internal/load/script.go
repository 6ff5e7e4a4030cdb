package load

import (
	"fmt"
	"math/rand/v2"

	"github.com/hsha-go/hsha/netcal"
)

// scriptLength is long enough that a misplaced reply shows, and short enough to stay in a core's cache.
const scriptLength = 2048

// A script is a cycle of requests and their right replies, encoded ahead of the run. Sending is then a copy,
// and checking a comparison of bytes. It never changes, so every goroutine may read it.
type script struct {
	requests    [scriptLength]netcal.Request
	replies     [scriptLength]netcal.Reply
	frames      [scriptLength][]byte
	replyFrames [scriptLength]string
}

func newScript() *script {
	s := new(script)
	random := rand.New(rand.NewPCG(1, 2))
	operand := func() int32 { return random.Int32N(19999) - 9999 }
	for i := range s.requests {
		request := netcal.Request{X: operand(), Op: "+-*/%"[random.IntN(5)], Y: operand()}
		if random.IntN(50) == 0 {
			request.Y = 0
		}
		reply := rightReply(request)
		payload := fmt.Sprintf(`{"code":%d,"desc":%q,"result":%d}`+"\n", reply.Code, reply.Desc, reply.Result)
		s.requests[i], s.replies[i] = request, reply
		s.replyFrames[i] = fmt.Sprintf("%d\r\n%s\r\n", len(payload), payload)
		s.frames[i] = request.AppendFrame(nil)
	}
	return s
}

// rightReply does not ask package netcal, whose answers are what is being checked. The operands cannot overflow.
func rightReply(r netcal.Request) netcal.Reply {
	reply := netcal.Reply{Desc: "success"}
	switch {
	case r.Op == '+':
		reply.Result = r.X + r.Y
	case r.Op == '-':
		reply.Result = r.X - r.Y
	case r.Op == '*':
		reply.Result = r.X * r.Y
	case r.Op == '/' && r.Y == 0:
		reply = netcal.Reply{Code: netcal.DivZero, Desc: "div zero"}
	case r.Op == '/':
		reply.Result = r.X / r.Y
	case r.Y == 0:
		reply = netcal.Reply{Code: netcal.ModZero, Desc: "mod zero"}
	default:
		reply.Result = r.X % r.Y
	}
	return reply
}

// A verdict is what a reply turned out to be.
type verdict uint8

const (
	right verdict = iota
	busy
	wrong
)

// check judges a reply's frame against the request at a place in the cycle, and explains a wrong one.
func (s *script) check(place int64, frame []byte) (verdict, error) {
	if string(frame) == s.replyFrames[place] {
		return right, nil
	}
	got, _, err := netcal.DecodeReply(frame)
	request, want := s.requests[place], s.replies[place]
	switch {
	case err != nil:
		return wrong, err
	case got.Code == want.Code && got.Result == want.Result:
		return right, nil
	case got.Code == netcal.Busy:
		return busy, nil
	}
	return wrong, fmt.Errorf("%d %c %d gave result %d and code %d (%s), not result %d and code %d",
		request.X, request.Op, request.Y, got.Result, got.Code, got.Desc, want.Result, want.Code)
}
