package netcal_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/netcaltest"
	"github.com/hsha-go/hsha/netcal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is longer than anything here takes on a loaded machine.
const patience = 30 * time.Second

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// converse sends the pieces, half-closes, and returns all that comes back. It waits until the server has read
// each piece, so that the kernel cannot join them.
func converse(t *testing.T, server *hsha.Server, address string, pieces ...string) string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	defer func() { _ = conn.Close() }()
	deadline := time.Now().Add(patience)
	check(t, conn.SetDeadline(deadline))
	sent := server.Stats().BytesRead
	for _, piece := range pieces {
		_, err := io.WriteString(conn, piece)
		check(t, err)
		sent += uint64(len(piece))
		for ; len(pieces) > 1 && server.Stats().BytesRead < sent; time.Sleep(time.Microsecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the server never read %q of %q", piece, pieces)
			}
		}
	}
	check(t, conn.(*net.TCPConn).CloseWrite())
	got, err := io.ReadAll(conn)
	check(t, err)
	return string(got)
}

func TestVectorsHoweverTheyAreSplit(t *testing.T) {
	for _, v := range netcaltest.Vectors(t, "..") {
		t.Run(v.Name, func(t *testing.T) {
			t.Parallel()
			server := netcal.NewServer()
			address := netcaltest.Serve(t, server, netcaltest.AnyPort)
			splits := [][]string{{v.Send}, strings.Split(v.Send, "")}
			for at := 1; at < len(v.Send); at++ {
				splits = append(splits, []string{v.Send[:at], v.Send[at:]})
			}
			for _, pieces := range splits {
				if got := converse(t, server, address, pieces...); !v.Accepts(got) {
					t.Fatalf("%q gave %q", pieces, got)
				}
			}
		})
	}
}

func framed(separator, payload string) string {
	return fmt.Sprint(len(payload), separator, payload, separator)
}

func badRequest(cause string) string {
	return `{"code":5,"desc":"bad request: ` + cause + `","result":0}` + "\n"
}

func TestBrokenFramingIsNamedAndEndsTheConnection(t *testing.T) {
	server := netcal.NewServer()
	server.Limits.MaxFrame = 64
	address := netcaltest.Serve(t, server, netcaltest.AnyPort)
	largest := strings.Repeat(" ", 61) + "1+1"
	for send, want := range map[string]string{
		framed("\r\n", largest) + largest + "\r\n": "3\r\n0 2\r\n2\r\n",
		"1+1\n65\n" + largest + " \n2+2\n":         "2\n" + framed("\n", badRequest("frame too large")),
		largest + " \n2+2\n":                       framed("\r\n", badRequest("frame too large")),
		"2\n1+1\n2+2\n":                            framed("\n", badRequest("no closing separator")),
		"26":                                       framed("\r\n", badRequest("input ended inside a frame")),
	} {
		if got := converse(t, server, address, send); got != want {
			t.Errorf("%q gave %q, want %q", send, got, want)
		}
	}
}

func TestAFrameOfTheDefaultLimitIsAnswered(t *testing.T) {
	server := netcal.NewServer()
	address := netcaltest.Serve(t, server, netcaltest.AnyPort)
	payload := strings.Repeat("0", 1<<20-3) + "6*7"
	if got := converse(t, server, address, framed("\r\n", payload)+payload+"\n"); got != "4\r\n0 42\r\n42\n" {
		t.Errorf("got %q", got)
	}
}

func TestAByteOrderMarkIsSkipped(t *testing.T) {
	server := netcal.NewServer()
	address := netcaltest.Serve(t, server, netcaltest.AnyPort)
	if got := converse(t, server, address, "\xef", "\xbb\xbf6*7\r\n"); got != "42\r\n" {
		t.Errorf("got %q", got)
	}
	if _, code := netcal.AnswerJSON(nil, []byte("\ufeff"+`{"x":1,"y":2,"op":"+"}`)); code != 0 {
		t.Errorf("got code %d", code)
	}
}

func TestFailuresAreAnsweredInTheRequestsDialect(t *testing.T) {
	for failure, o := range map[error]struct{ code, desc string }{
		hsha.ErrBusy:         {"6", "busy"},
		errors.New("broken"): {"7", "internal error"},
	} {
		server := netcal.NewServer()
		server.Handler = func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) { return nil, failure }
		address := netcaltest.Serve(t, server, netcaltest.AnyPort)
		head := `{"code":` + o.code + `,"desc":"` + o.desc + `",`
		send := framed("\r\n", "1+1") + framed("\n", "1+1") + "1+1\r\n" + `{"x":1}` + "\n" +
			framed("\n", "") + framed("\r\n", `{"first":1,"oper":43,"second":2}`)
		want := framed("\r\n", o.code+" 0") + framed("\n", "0 "+o.code) + "error: " + o.desc + "\r\n" +
			head + `"result":0}` + "\n" + framed("\n", head+`"result":0}`+"\n") +
			framed("\r\n", head+`"exitCode":`+o.code+`,"exitcode":`+o.code+`,"result":0}`+"\n")
		if got := converse(t, server, address, send); got != want {
			t.Errorf("%v gave\n%q, want\n%q", failure, got, want)
		}
	}
}
