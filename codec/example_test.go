package codec_test

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/hsha-go/hsha/codec"
)

// echoAll decodes the input as a server would, and prints each payload and its framed echo.
func echoAll(c codec.Codec, input string) {
	in := codec.Input{Data: []byte(input), Max: 16}
	for len(in.Data) > 0 {
		frame, err := c.Decode(&in)
		switch {
		case err != nil:
			fmt.Println(err)
		case frame.Size == 0:
			fmt.Printf("waiting after %q\n", in.Data)
		default:
			payload := in.Data[frame.Start:frame.End]
			framed, _ := c.Encode(nil, payload, frame.Tag)
			fmt.Printf("%q -> %q\n", payload, framed)
		}
		if frame.Size == 0 {
			return
		}
		in.Data = in.Data[min(frame.Size, len(in.Data)):]
	}
}

func ExampleLines() {
	echoAll(codec.Lines(), "one\nmore than sixteen bytes\ntwo\r\nthr")
	// Output:
	// "one" -> "one\n"
	// frame too large
	// "two" -> "two\r\n"
	// waiting after "thr"
}

func ExampleCRLFLines() {
	echoAll(codec.CRLFLines(), "one\ntwo\r\nthree\r\n")
	// Output:
	// CR or LF that is not part of a CRLF
	// "three" -> "three\r\n"
}

func ExampleHeader() {
	// As in PostgreSQL: a byte for the type, and then a length that counts itself.
	framing := codec.Header{Size: 5, Offset: 1, Width: 4, Order: binary.BigEndian, Counted: 4}.Codec()
	echoAll(framing, "Q\x00\x00\x00\x06hi")
	// Output: "Q\x00\x00\x00\x06hi" -> "Q\x00\x00\x00\x06hi"
}

func ExampleWrap() {
	unindented := codec.Wrap(codec.Lines(), func(lines codec.Decoder, in *codec.Input) (codec.Frame, error) {
		frame, err := lines.Decode(in)
		frame.Start = frame.End - len(bytes.TrimLeft(in.Data[frame.Start:frame.End], " "))
		return frame, err
	})
	echoAll(unindented, "  one\n")
	// Output: "one" -> "one\n"
}

func ExampleDelimited() {
	echoAll(codec.Delimited([]byte{0}), "a\nb\x00")
	// Output: "a\nb" -> "a\nb\x00"
}

func ExampleLengthPrefixed() {
	echoAll(codec.LengthPrefixed(2, binary.BigEndian), "\x00\x02hi")
	echoAll(codec.LengthPrefixed(codec.Varint, nil), "\x02hi")
	// Output:
	// "hi" -> "\x00\x02hi"
	// "hi" -> "\x02hi"
}

func ExampleFixed() {
	echoAll(codec.Fixed(2), "abc")
	// Output:
	// "ab" -> "ab"
	// waiting after "c"
}

func ExampleRaw() {
	echoAll(codec.Raw(), "a\nb")
	// Output: "a\nb" -> "a\nb"
}

// numbered frames are a 2-byte number, a 2-byte length and the payload. A reply repeats its request's number.
type numbered struct{}

func (numbered) Decode(in *codec.Input) (codec.Frame, error) {
	const header = 4
	if len(in.Data) < header {
		return codec.Frame{}, nil // wait for more
	}
	tag := codec.Tag(binary.BigEndian.Uint16(in.Data))
	end := header + int(binary.BigEndian.Uint16(in.Data[2:]))
	switch {
	case end-header > in.Max:
		return codec.Frame{Size: end, Tag: tag}, codec.ErrFrameTooLarge // costs only this frame
	case end > len(in.Data):
		return codec.Frame{}, nil
	}
	return codec.Frame{Start: header, End: end, Size: end, Tag: tag}, nil
}

func (numbered) Encode(dst, reply []byte, tag codec.Tag) ([]byte, error) {
	if len(reply) > 0xffff {
		return dst, codec.ErrFrameTooLarge
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(tag))
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(reply)))
	return append(dst, reply...), nil
}

func ExampleCodec() {
	echoAll(numbered{}, "\x00\x05\x00\x02hi"+"\x00\x06\xff\xff")
	// Output:
	// "hi" -> "\x00\x05\x00\x02hi"
	// frame too large
}
