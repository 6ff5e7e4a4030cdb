//go:build linux

package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/internal/certs/certstest"
)

const anyWebSocket = "ws:127.0.0.1:0"

func (b *browser) awaitLine(text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll('#log p')].some(p => p.textContent == %q)", text))
}

// converse sends each of a JavaScript list of messages, and returns the extensions, the answers and how it closed.
func (b *browser) converse(s *server, messages string) string {
	b.t.Helper()
	return b.value(fmt.Sprintf(`new Promise(resolve => {
		const messages = %s, heard = [], socket = new WebSocket("ws://%s/any/path");
		const brief = text => text.length > 100 ? text.length + (text === messages[heard.length - 1] ? " same" : "") : text;
		socket.binaryType = "arraybuffer";
		socket.onopen = () => {
			heard.push(socket.extensions.split(";")[0]);
			messages.forEach(m => socket.send(m));
		};
		socket.onmessage = ({data}) => {
			heard.push(typeof data == "string" ? brief(data) : "bytes " + new Uint8Array(data));
			if (heard.length > messages.length) socket.close(4000);
		};
		socket.onclose = event => resolve([...heard, event.code, event.wasClean].join("|"));
	})`, messages, s.listening("ws")))
}

func TestWebSocketsInABrowser(t *testing.T) {
	b := startBrowser(t)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "another site")
	}))
	defer site.Close()
	b.open(site.URL + "/")
	const large = `"κόσμε ".repeat(90000)`
	for _, test := range []struct{ args, messages, want string }{
		{"echo", `["a"]`, "1006|false"}, // the page is another site's
		{"echo -ws-origin *", `["", "€", new Uint8Array([0, 255]), ` + large + `]`, "||€|bytes 0,255|540000 same|4000|true"},
		{"echo -ws-origin * -ws-compress -inline", `[` + large + `]`, "permessage-deflate|540000 same|4000|true"},
		{"echo -ws-origin * -max-frame 100", `["a".repeat(101)]`, "|1009|true"},
		{
			"netcal -processes 2 -ws-origin " + site.URL, `["6*7", "\n1+1\r\n", '{"oper":43,"x":1,"y":2}', "1/0"]`,
			`|42|2|{"code":0,"desc":"success","result":3}|error: div zero|4000|true`,
		},
	} {
		s := startServer(t, append(strings.Fields(test.args), "-listen", anyWebSocket)...)
		if got := b.converse(s, test.messages); got != test.want {
			t.Errorf("%s: got %.200q, want %q", test.args, got, test.want)
		}
		s.stop()
	}
}

func TestChatsPageSharesRoomsWithNC(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'"> <b>&amp;</b>`
	s := startServer(t, "chat", "-listen", "127.0.0.1:0", "-listen", anyWebSocket)
	ann := dial(t, s.addr)
	send(t, ann, "/nick ann\n/join tea\n")
	check(t, expect(ann, "* welcome, guest1: you are in #lobby; /help lists the commands\n"+
		"* you are ann\n* you are in #tea\n"))

	b, address := startBrowser(t), s.listening("ws")
	resize := func(width, height int) {
		b.call("Emulation.setDeviceMetricsOverride",
			object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < height}, nil)
	}
	resize(360, 640)
	b.open("http://" + address + "/")
	b.await("document.querySelector('#room').textContent == '#lobby'")
	for _, line := range []string{"/nick bob", "/help", "/nope", "/join tea"} {
		b.enter(line)
	}
	b.awaitLine("* you are in #tea")
	b.enter("grüß dich " + markup)
	check(t, expect(ann, "#tea * bob joined\n#tea <bob> grüß dich "+markup+"\n"))
	send(t, ann, markup+"\n"+strings.Repeat("long", 30)+"\n/msg bob psst\n")
	b.awaitLine("ann " + markup)
	b.awaitLine("ann (privately) psst")
	b.await("document.title == 'Chat' && !document.querySelector('#log img, #log bdi *')")

	const fits = `document.documentElement.scrollWidth <= %d && log.scrollWidth <= log.clientWidth &&
		form.getBoundingClientRect().bottom <= %d && log.lastChild.getBoundingClientRect().bottom <= form.offsetTop`
	b.await(fmt.Sprintf(fits, 360, 640))
	b.screenshot("phone")
	resize(1100, 700)
	b.await(fmt.Sprintf(fits, 1100, 700))
	b.screenshot("desktop")

	s.stop()
	b.awaitLine("* the server is stopping, goodbye")
	b.awaitLine("! disconnected: the server is stopping")
	s = startServer(t, "chat", "-listen", "127.0.0.1:0", "-listen", "ws:"+address)
	eventually(t, "the page is back under its name", func() bool {
		return strings.Contains(exchange(t, s.addr, "/join tea\n/who\n"), "bob")
	})
	s.stop()
}

// The page comes by HTTP/2, and its socket by HTTP/1.1.
func TestChatsPageWorksOverTLS(t *testing.T) {
	identity := certstest.NewAuthority(t, "authority").Issue(t, "server")
	s := startServer(t, "chat", "-listen", anyWebSocket, "-tls-cert", identity.CertFile, "-tls-key", identity.KeyFile)
	b := startBrowser(t)
	b.call("Security.setIgnoreCertificateErrors", object{"ignore": true}, nil)
	b.open("https://" + s.listening("ws") + "/")
	b.await("performance.getEntriesByType('navigation')[0].nextHopProtocol == 'h2' && room.textContent == '#lobby'")
	b.enter("/nick ann")
	b.enter("/who")
	b.awaitLine("* in #lobby: ann")
	b.enter("/quit")
	b.awaitLine("* you have left; press Send to come back")
	s.stop()
}

const webSocketHandshake = "GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
	"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"

func openWebSocket(conn net.Conn) error {
	if _, err := io.WriteString(conn, webSocketHandshake); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 256), nil)
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		err = errors.New(response.Status)
	}
	return err
}

// calculateByMessage is calculate on a WebSocket, with a mask of zeros.
func calculateByMessage(conn net.Conn, n int) error {
	question, answer := fmt.Sprint(n, "+1"), fmt.Sprint(n+1)
	if _, err := conn.Write(append([]byte{0x81, 0x80 | byte(len(question)), 0, 0, 0, 0}, question...)); err != nil {
		return err
	}
	return expect(conn, string([]byte{0x81, byte(len(answer))})+answer)
}

func TestASilentWebSocketIsPingedAndThenDropped(t *testing.T) {
	t.Parallel()
	s := startServer(t, "echo", "-listen", anyWebSocket, "-ws-heartbeat", "900ms")
	conn := dial(t, s.listening("ws"))
	send(t, conn, webSocketHandshake)
	got, err := io.ReadAll(conn)
	if !strings.Contains(string(got), "\r\n\r\n\x89\x00") || os.IsTimeout(err) {
		t.Errorf("got %q and %v", got, err)
	}
	s.stop()
}
