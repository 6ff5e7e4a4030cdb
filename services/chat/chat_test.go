package chat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/hshatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// gather connects members with these names, and discards what they have heard so far.
func gather(h *hshatest.Harness, nicks ...string) (members []*hshatest.Conn) {
	for _, nick := range nicks {
		c := h.Dial()
		c.Send("/nick " + nick + "\n")
		members = append(members, c)
	}
	for _, c := range members {
		c.Received()
	}
	return members
}

func hears(t *testing.T, c *hshatest.Conn, want string) {
	t.Helper()
	if got := c.Received(); got != want {
		t.Errorf("got %.300q, want %.300q", got, want)
	}
}

func TestWhatALineDoes(t *testing.T) {
	const tooLong, badName = "! not sent: the line is too long\n", "! " + string(errBadName) + "\n"
	longest := strings.Repeat("x", maxLine)
	// Ann sends, and Bob is in the room.
	for name, c := range map[string]struct{ send, ann, bob string }{
		"message":     {"  héllo 世界\r\n", "", "#lobby <Ann>   héllo 世界\n"},
		"blank":       {"\n \t\r\n", "", ""},
		"slash":       {"//etc\n", "", "#lobby <Ann> /etc\n"},
		"controls":    {"a\x1b[2J\r\u009b\xff\u202e\n", "", `#lobby <Ann> a\x1b[2J\r\u009b\xff\u202e` + "\n"},
		"longest":     {longest + "\n", "", "#lobby <Ann> " + longest + "\n"},
		"too long":    {longest + "x\nhi\n", tooLong, "#lobby <Ann> hi\n"},
		"past frame":  {strings.Repeat(longest, 600) + "\nhi\n", tooLong, "#lobby <Ann> hi\n"},
		"private":     {"/msg BOB  a b\a\n", "", `private <Ann> a b\a` + "\n"},
		"to nobody":   {"/msg eve hi\n", "! not sent: nobody has that name\n", ""},
		"to herself":  {"/msg ann hi\n", "! not sent: that is you\n", ""},
		"no text":     {"/msg bob\n", "! usage: /msg NAME TEXT\n", ""},
		"rename":      {"/nick ANN\n", "* you are ANN\n", "#lobby * Ann is now ANN\n"},
		"saved file":  {"\ufeff /NICK\tEve \r\n", "* you are Eve\r\n", "#lobby * Ann is now Eve\n"},
		"taken name":  {"/nick bob\n", "! that name is taken\n", ""},
		"guest name":  {"/nick Guest99\n", "! that name is kept for a guest\n", ""},
		"bad names":   {"/nick\n/nick a b\n/nick \x1b\n/join #\n/join \x1b\n", strings.Repeat(badName, 5), ""},
		"who":         {"/who\n", "* in #lobby: Ann, Bob\n", ""},
		"same room":   {"/join LOBBY\n", "* you are in #lobby\n", ""},
		"other room":  {"/join #Go\nhi\n/who\n", "* you are in #go\n* in #go: Ann\n", "#lobby * Ann left\n"},
		"help":        {"/help\n", help + "\n", ""},
		"unknown":     {"/\x1b\n", "! no such command; /help lists them\n", ""},
		"after /quit": {"/quit\nhi\n", "* goodbye\n", "#lobby * Ann left\n"},
	} {
		t.Run(name, func(t *testing.T) {
			hshatest.Run(t, NewServer(), func(t *testing.T, h *hshatest.Harness) {
				members := gather(h, "Ann", "Bob")
				members[0].Send(c.send)
				hears(t, members[0], c.ann)
				h.Advance(time.Minute)
				hears(t, members[1], c.bob)
			})
		})
	}
}

func TestNamesAndRoomsGoWithTheirLastUser(t *testing.T) {
	hshatest.Run(t, NewServer(), func(t *testing.T, h *hshatest.Harness) {
		members := gather(h, "Ann", "Bob", "Cy")
		ann, bob, cy := members[0], members[1], members[2]
		ann.Send("/join go\n/msg cy psst\n/rooms\n")
		hears(t, ann, "* you are in #go\n* rooms: #go (1), #lobby (2)\n")
		hears(t, cy, "#lobby * Ann left\nprivate <Ann> psst\n")
		hears(t, bob, "#lobby * Ann left\n")
		ann.Reset()
		cy.Send("/rooms\n/nick ann\n/msg cy hi\n")
		hears(t, cy, "* rooms: #lobby (2)\n* you are ann\n! not sent: nobody has that name\n")
	})
}

func TestMembersAreGreetedAndSeenOff(t *testing.T) {
	srv := NewServer()
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
		c := h.Dial()
		hears(t, c, "* welcome, guest1: you are in #lobby; /help lists the commands\n")
		if err := srv.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		hears(t, c, "* the server is stopping, goodbye\n")
	})
}

func TestACrowdCostsLinearTraffic(t *testing.T) {
	const crowd = 2000
	srv := NewServer()
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
		var members []*hshatest.Conn
		for range crowd {
			members = append(members, h.Dial())
		}
		last := members[crowd-1]
		last.Send("/who\n")
		if got := last.Received(); !strings.HasSuffix(got, fmt.Sprintf(" and %d more\n", crowd-maxListed)) {
			t.Errorf("got %q", got)
		}
		for _, c := range members {
			c.CloseWrite()
		}
		if each := srv.Stats().BytesWritten / crowd; each > 150 {
			t.Errorf("%d bytes were sent per member", each)
		}
	})
}
