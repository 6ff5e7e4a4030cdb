package codec

// Wrap returns a codec that encodes as inner does, and has decode stand between the server and inner's decoder, which
// it is to call. The result is [Stateful] if inner is, and decode then gets each connection's own decoder.
func Wrap(inner Codec, decode func(inner Decoder, in *Input) (Frame, error)) Codec {
	w := wrapped{Codec: inner, decoder: inner, decode: decode}
	if stateful, ok := inner.(Stateful); ok {
		return &wrappedStateful{wrapped: w, newDecoder: stateful.NewDecoder}
	}
	return &w
}

type wrapped struct {
	Codec
	decoder Decoder
	decode  func(Decoder, *Input) (Frame, error)
}

func (w *wrapped) Decode(in *Input) (Frame, error) { return w.decode(w.decoder, in) }

func (w *wrapped) CheckFrame(frame []byte) error {
	if checker, ok := w.Codec.(Checker); ok {
		return checker.CheckFrame(frame)
	}
	return nil
}

func (w *wrapped) Strict() bool {
	strict, ok := w.Codec.(Strict)
	return ok && strict.Strict()
}

type wrappedStateful struct {
	wrapped
	newDecoder func() Decoder
}

func (w *wrappedStateful) NewDecoder() Decoder {
	return &wrapped{decoder: w.newDecoder(), decode: w.decode}
}
