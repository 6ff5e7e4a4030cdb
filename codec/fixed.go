package codec

import "fmt"

// Fixed cuts the input into requests of exactly size bytes, and sends replies as they are.
// A client's requests must have that size too. It panics unless size is positive.
func Fixed(size int) Codec {
	if size <= 0 {
		panic("codec: fixed size must be positive")
	}
	return fixed{size: size}
}

// Raw has no framing: a request is whatever bytes have arrived, and replies are sent as they are.
func Raw() Codec { return raw{} }

type unframedReplies struct{}

func (unframedReplies) Encode(dst, reply []byte, _ Tag) ([]byte, error) {
	return append(dst, reply...), nil
}

type fixed struct {
	unframedReplies
	size int
}

func (f fixed) Decode(in *Input) (Frame, error) {
	switch {
	case f.size > in.Max:
		return Frame{Size: f.size}, ErrFrameTooLarge
	case len(in.Data) < f.size:
		return Frame{}, nil
	}
	return Frame{End: f.size, Size: f.size}, nil
}

func (f fixed) CheckFrame(frame []byte) error {
	if len(frame) != f.size {
		return fmt.Errorf("the payload has %d bytes, and a frame %d", len(frame), f.size)
	}
	return nil
}

type raw struct{ unframedReplies }

func (raw) Decode(in *Input) (Frame, error) {
	size := min(len(in.Data), in.Max)
	return Frame{End: size, Size: size}, nil
}
