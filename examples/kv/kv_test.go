package main

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/examples/resp"
	"github.com/hsha-go/hsha/hshatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func array(words ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "*%d\r\n", len(words))
	for _, word := range words {
		fmt.Fprintf(&text, "$%d\r\n%s\r\n", len(word), word)
	}
	return text.String()
}

func confirmation(kind, channel string, count int) string {
	return fmt.Sprintf("*3%s:%d\r\n", array(kind, channel)[2:], count)
}

func ask(t *testing.T, c *hshatest.Conn, request, want string) {
	t.Helper()
	c.Send(request)
	if got := c.Received(); got != want {
		t.Errorf("%q: got %q, want %q", request, got, want)
	}
}

const (
	badFraming = "-ERR protocol error: want an array of bulk strings\r\n"
	notInteger = "-ERR value is not an integer or out of range\r\n"
	truncated  = "-ERR input ended inside a frame\r\n"
)

// Each conversation is sent to a new server, and ends with a half-close.
var conversations = map[string]struct{ send, want string }{
	"inline":      {"PING\r\nset  k\tv\n\r\nGet k\r\nGET x\r\n", "+PONG\r\n+OK\r\n$1\r\nv\r\n$-1\r\n"},
	"binary":      {array("SET", "", "\r\n\x00\xff") + array("GET", ""), "+OK\r\n$4\r\n\r\n\x00\xff\r\n"},
	"empty array": {"*0\r\n" + array("ECHO", "hi"), "$2\r\nhi\r\n"},
	"delete":      {"SET a 1\nSET b 2\nDEL a a b c\nGET a\n", "+OK\r\n+OK\r\n:2\r\n$-1\r\n"},
	"count":       {"INCR n\nINCR n\nSET n x\nINCR n\n", ":1\r\n:2\r\n+OK\r\n" + notInteger},
	"overflow":    {"SET n 9223372036854775807\nINCR n\n", "+OK\r\n" + notInteger},
	"unknown":     {array("x\r\n+OK") + "PING\n", `-ERR unknown command "x\r\n+OK"` + "\r\n+PONG\r\n"},
	"arity":       {"GET\nPING\n", "-ERR wrong number of arguments for \"GET\"\r\n+PONG\r\n"},
	"quotes":      {"SET k \"v\"\nGET k\n", "-ERR " + resp.ErrQuotes.Error() + "\r\n$-1\r\n"},
	"not a bulk":  {"PING\n*1\r\n:1\r\nPING\n", "+PONG\r\n" + badFraming},
	"negative":    {"*1\r\n$-1\r\nPING\n", badFraming},
	"bad length":  {"*1\r\n$3\r\nPING\r\nPING\n", badFraming},
	"too large":   {"*1\r\n$2000000\r\n", "-ERR frame too large\r\n"},
	"cut array":   {"*2\r\n$3\r\nDEL\r\n$9\r\nuser", truncated},
	"cut inline":  {"DEL user", truncated},
	"no channels": {"UNSUBSCRIBE\n", "*3\r\n$11\r\nunsubscribe\r\n$-1\r\n:0\r\n"},
	"resume": {
		"SUBSCRIBE a\nUNSUBSCRIBE\nGET k\n",
		confirmation("subscribe", "a", 1) + confirmation("unsubscribe", "a", 0) + resp.Nil,
	},
}

func TestRepliesDoNotDependOnHowTheInputIsSplit(t *testing.T) {
	for name, conversation := range conversations {
		for how, pieces := range map[string][]string{
			"whole": {conversation.send}, "trickled": strings.Split(conversation.send, ""),
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				hshatest.Run(t, newServer(""), func(t *testing.T, h *hshatest.Harness) {
					c := h.Dial()
					for _, piece := range pieces {
						c.Send(piece)
					}
					c.CloseWrite()
					ask(t, c, "", conversation.want)
				})
			})
		}
	}
}

func TestAWritePipelinedAfterQuitNeverRuns(t *testing.T) {
	hshatest.Run(t, newServer(""), func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		if ask(t, c, "QUIT\r\nSET k v\r\n", resp.OK); !c.Closed() {
			t.Error("still open")
		}
		ask(t, h.Dial(), "GET k\r\n", resp.Nil)
	})
}

func TestEachConnectionMustAuthenticate(t *testing.T) {
	const noAuth, wrong = "-NOAUTH Authentication required.\r\n", "-WRONGPASS invalid username-password pair\r\n"
	hshatest.Run(t, newServer("secret"), func(t *testing.T, h *hshatest.Harness) {
		ask(t, h.Dial(), "AUTH secre\nAUTH root secret\nSET k v\nAUTH secret\nGET k\n", wrong+wrong+noAuth+resp.OK+resp.Nil)
		ask(t, h.Dial(), "SUBSCRIBE a\nAUTH default secret\n", noAuth+resp.OK)
	})
}

func TestMessagesReachSubscribersUntilTheyLeave(t *testing.T) {
	hshatest.Run(t, newServer(""), func(t *testing.T, h *hshatest.Harness) {
		publisher, first, second := h.Dial(), h.Dial(), h.Dial()
		ask(t, first, "SUBSCRIBE a b\n", confirmation("subscribe", "a", 1)+confirmation("subscribe", "b", 2))
		ask(t, second, "SUBSCRIBE a\n", confirmation("subscribe", "a", 1))
		ask(t, publisher, "PUBLISH a 1\nPUBLISH b 2\nPUBLISH c 3\n", ":2\r\n:1\r\n:0\r\n")
		ask(t, first, "PING\n", array("message", "a", "1")+array("message", "b", "2")+array("pong", ""))
		ask(t, first, "GET k\n", "-ERR \"GET\" is not allowed while subscribed\r\n")
		ask(t, first, "UNSUBSCRIBE a\n", confirmation("unsubscribe", "a", 1))
		second.Reset()
		ask(t, publisher, "PUBLISH a 4\n", ":0\r\n")
	})
}
