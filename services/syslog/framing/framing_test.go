package framing

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

const limit = 64

type request struct {
	payload []byte
	tag     codec.Tag
}

// decode feeds input to a codec in pieces of the given size, as the server does, and returns the requests.
func decode(c codec.Codec, input string, piece, limit int, eof bool) (requests []request, err error) {
	in, skip := codec.Input{Max: limit}, 0
	for part := range slices.Chunk([]byte(input), piece) {
		dropped := min(skip, len(part))
		in.Data, skip = append(in.Data, part[dropped:]...), skip-dropped
		if input = input[len(part):]; input == "" {
			in.EOF = eof
		}
		for len(in.Data) > 0 {
			frame, err := c.Decode(&in)
			if err != nil {
				return requests, err
			}
			if frame.Size == 0 {
				if in.Seen = len(in.Data); in.Seen-codec.MaxOverhead >= limit {
					return requests, codec.ErrFrameTooLarge
				}
				break
			}
			if frame.Flags&codec.Skip == 0 {
				requests = append(requests, request{bytes.Clone(in.Data[frame.Start:frame.End]), frame.Tag})
			}
			in.Data, in.Seen, skip = in.Data[min(frame.Size, len(in.Data)):], 0, max(frame.Size-len(in.Data), 0)
		}
	}
	return requests, nil
}

func (m Message) String() string {
	if m.Truncated {
		return string(m.Text) + "…"
	}
	return string(m.Text)
}

func streamMessages(t testing.TB, input string, piece, limit int, eof bool) (messages []string) {
	t.Helper()
	requests, err := decode(Stream(), input, piece, limit, eof)
	if err != nil {
		t.Fatal(err)
	}
	var splitter Splitter
	for _, request := range requests {
		for message := range splitter.Messages(request.payload, request.tag, limit) {
			messages = append(messages, message.String())
		}
	}
	return messages
}

func count(message string) string { return fmt.Sprintf("%d %s", len(message), message) }

var (
	longest = "<1>" + strings.Repeat("x", limit-3)
	tail    = "\n6 <1>bad" + strings.Repeat("y", 3*limit)
)

var streamCases = []struct {
	name, input string
	eof         bool
	want        []string
}{
	{"counted with newlines", count("<13>a\nb\r\n\x00c") + count("<13>d"), false, []string{"<13>a\nb\r\n\x00c", "<13>d"}},
	{
		"counted with an ending", count("<13>a\n") + count("<13>b") + "\n" + count("<13>c"), false,
		[]string{"<13>a", "<13>b", "<13>c"},
	},
	{
		"counted without a priority", count("<13>a") + count("junk") + count("<13>b"), false,
		[]string{"<13>a", "junk", "<13>b"},
	},
	{"counted and cut off", "20 <13>abc", true, []string{"<13>abc…"}},
	{"each ending", "a\nb\r\nc\x00d\x00\ne\n", false, []string{"a", "b", "c", "d", "e"}},
	{"the only one, ended by EOF", "<13>a", true, []string{"<13>a"}},
	{"the only one without an ending", "a\nb", true, []string{"a", "b…"}},
	{"no priority and no ending", "a", true, []string{"a…"}},
	{"a NUL before the rest of a priority", "\x0013>a", true, []string{"13>a…"}},
	{"cut within a count", count("<13>a") + "12", true, []string{"<13>a", "12…"}},
	{
		"a line after NULs", "<13>a\x00<11>b\x00<11>c\n", false, []string{"<13>a", "<11>b", "<11>c"},
	},
	{"not ended yet", "a\nb", false, []string{"a"}},
	{"blank lines", "\n\r\n\x00a\n\n", true, []string{"a"}},
	{
		"numbers", "2026 was good\n2026-01-02 x\n2026 <b>\n3 apples\n7\n", false,
		[]string{"2026 was good", "2026-01-02 x", "2026 <b>", "3 apples", "7"},
	},
	{
		"a year after a count", count("<13>a") + "2026 was good\n3 apples\n", false,
		[]string{"<13>a", "2026 was good", "3 apples"},
	},
	{"at the limit", longest + "\r\n" + count(longest) + longest, true, []string{longest, longest, longest + "…"}},
	{
		"one past the limit", longest + "y\n" + count(longest+"y") + "b\n", false,
		[]string{longest + "…", longest + "…", "b"},
	},
	{"a CR past the limit", longest + "\ry\nb\n", false, []string{longest + "…", "b"}},
	{"a long line", "a\n" + longest + strings.Repeat("y", 9999) + "\nb\n", false, []string{"a", longest + "…", "b"}},
	{"a long count", "a\n" + count(longest+tail) + "b\n", false, []string{"a", longest + "…", "b"}},
}

func TestStreamGivesTheSameMessagesHoweverItIsSplit(t *testing.T) {
	for _, c := range streamCases {
		for piece := 1; piece <= len(c.input); piece += 1 + piece/100 {
			if got := streamMessages(t, c.input, piece, limit, c.eof); !slices.Equal(got, c.want) {
				t.Errorf("%s, in pieces of %d:\n got %q\nwant %q", c.name, piece, got, c.want)
				break
			}
		}
	}
}

func TestAnOnlyMessageIsFlaggedIfItsInputWasCut(t *testing.T) {
	in := codec.Input{Data: []byte("<13>DEL user:1"), Max: limit, EOF: true, Cut: true}
	frame, err := Stream().Decode(&in)
	got := slices.Collect(new(Splitter).Messages(in.Data[frame.Start:frame.End], frame.Tag, limit))
	if fmt.Sprint(got) != "[<13>DEL user:1…]" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestANULEndsAMessageOfSeveralLines(t *testing.T) {
	traceback := "<11>failed\nTraceback:" + strings.Repeat("\n  File x, line 100", 200)
	for name, c := range map[string]struct {
		input  string
		pieces []int
		want   []string
	}{
		"the first": {traceback + "\x00<14>next\x00", []int{536, 1460, 9999}, []string{traceback, "<14>next"}},
		"a later one": {
			"<11>a\nb\x00<14>c\x00" + traceback + "\n\x00", []int{8, 9, 10, 11, 25}, []string{"<11>a\nb", "<14>c", traceback},
		},
		"not across a priority":      {"<11>a\nb\n<11>c\x00", []int{1, 99}, []string{"<11>a", "b", "<11>c"}},
		"not across a count":         {"<11>a\n" + count("<11>c\x00"), []int{99}, []string{"<11>a", "<11>c"}},
		"not from a sender of lines": {"<11>a\n<11>b\nc\x00", []int{99}, []string{"<11>a", "<11>b", "c"}},
	} {
		for _, piece := range c.pieces {
			if got := streamMessages(t, c.input, piece, 1<<20, false); !slices.Equal(got, c.want) {
				t.Errorf("%s, in pieces of %d:\n got %.40q\nwant %.40q", name, piece, got, c.want)
			}
		}
	}
}

func TestAFirstTracebackIsWholeWhereverAReadEndsInsideIt(t *testing.T) {
	const first = "<11>failed\n"
	traceback := first + "Traceback (most recent call last):\n" +
		strings.Repeat("  File \"a.py\", line 1, in f\n    f()\n", 20) + "ValueError: no"
	for cut := len(first) + 1; cut <= len(traceback); cut++ {
		if got := streamMessages(t, traceback+"\x00", cut, 1<<20, false); !slices.Equal(got, []string{traceback}) {
			t.Fatalf("a read of %d bytes gave %d messages", cut, len(got))
		}
	}
	if got := streamMessages(t, traceback+"\n", 30, 1<<20, false); len(got) != strings.Count(traceback, "\n")+1 {
		t.Errorf("a sender of lines was kept waiting, with %d of them", len(got))
	}
}

func TestStreamHandsOverRunsOfMessages(t *testing.T) {
	input := strings.Repeat("<13>hello\n", 20_000)
	requests, err := decode(Stream(), input, len(input), math.MaxInt, false)
	if want := len(input)/MaxRun + 1; len(requests) != want || err != nil {
		t.Errorf("got %d requests and %v, want %d", len(requests), err, want)
	}
}

func FuzzStream(f *testing.F) {
	for _, c := range streamCases {
		f.Add(c.input[:min(len(c.input), 300)], uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		const limit = 20
		whole := streamMessages(t, input, len(input)+1, limit, true)
		// Whether a NUL joins the lines before it depends on whether it came with them.
		mayJoin := strings.Contains(input, "\n") && strings.Contains(input, "\x00") && strings.Contains(input, ">")
		if split := streamMessages(t, input, int(piece)+1, limit, true); !slices.Equal(whole, split) && !mayJoin {
			t.Errorf("whole %q, split %q", whole, split)
		}
		for _, message := range whole {
			if text := strings.TrimSuffix(message, "…"); len(text) > limit || !strings.Contains(input+"…", text) {
				t.Errorf("made up %q", message)
			}
		}
	})
}

func relpCommands(input string, piece, limit int) (commands []string, err error) {
	requests, err := decode(RELP(), input, piece, limit, true)
	for _, request := range requests {
		for c := range Commands(request.payload) {
			commands = append(commands, fmt.Sprintf("%s|%s|%s", c.transaction, c.Name, c.Data))
		}
	}
	return commands, err
}

var relpCases = []struct {
	name, input string
	want        []string
	err         error
}{
	{
		"a session", "1 open 3 a\nb\n2 syslog 4 <1>m\n3 close 0\n",
		[]string{"1|open|a\nb", "2|syslog|<1>m", "3|close|"}, nil,
	},
	{"a space after no data", "999999999 close 0 \n", []string{"999999999|close|"}, nil},
	{"at the limit", "1 syslog " + count(longest) + "\n", []string{"1|syslog|" + longest}, nil},
	{
		"too long", "1 syslog " + count(longest+tail) + "\n2 close 0\n",
		[]string{"1|syslog|" + longest + "…", "2|close|"}, nil,
	},
	{"cut off", "1 syslog 1 a\n2 syslog 5 ab", []string{"1|syslog|a"}, nil},
	{"a wrong length", "1 syslog 1 a\n2 syslog 1 abc\n", []string{"1|syslog|a"}, errNotRELP},
	{"plain syslog", "<13>hello\n", nil, errNotRELP},
	{"counted syslog", "9 <13>hello", nil, errNotRELP},
	{"a huge length", "1 syslog 1234567890 a", nil, errNotRELP},
	{"a long command", "1 " + strings.Repeat("a", 33) + " 0\n", nil, errNotRELP},
}

func TestRELPGivesTheSameCommandsHoweverItIsSplit(t *testing.T) {
	for _, c := range relpCases {
		for piece := 1; piece <= len(c.input); piece++ {
			if got, err := relpCommands(c.input, piece, limit); !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
				t.Errorf("%s, in pieces of %d:\n got %q, %v\nwant %q, %v", c.name, piece, got, err, c.want, c.err)
				break
			}
		}
	}
}

func TestRELPAnswersCommandsButNotHints(t *testing.T) {
	var got []byte
	for c := range Commands([]byte("7 syslog 1 a\n0 hint 0\n")) {
		got = c.AppendResponse(c.AppendResponse(got, "200 OK"), "")
	}
	if want := "7 rsp 6 200 OK\n7 rsp 0\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzRELP(f *testing.F) {
	for _, c := range relpCases {
		f.Add(c.input, uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		whole, wholeErr := relpCommands(input, len(input)+1, 20)
		split, splitErr := relpCommands(input, int(piece)+1, 20)
		if !slices.Equal(whole, split) || !errors.Is(wholeErr, splitErr) || errors.Is(splitErr, codec.ErrFrameTooLarge) {
			t.Errorf("whole %q, %v; split %q, %v", whole, wholeErr, split, splitErr)
		}
	})
}

func BenchmarkStreamByteByByte(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			input := count("<1>a") + fmt.Sprintf("%d %s\n", size, strings.Repeat("x", size))
			lines := "<1>a\x00<1>" + strings.Repeat("x", size/2) + "\x00<1>a\nb\x00<1>" + strings.Repeat("x\n", size/4) + "\x00"
			b.SetBytes(int64(2 * size))
			for b.Loop() {
				streamMessages(b, input, 1, 1<<20, false)
				streamMessages(b, lines, 1, 1<<20, false)
			}
		})
	}
}
