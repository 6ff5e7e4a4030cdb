//go:build linux

package uring

// The kernel's interface, from linux/io_uring.h. x/sys has only the call numbers.

const (
	setupCQSize       = 1 << 3
	setupDisabled     = 1 << 6
	setupSubmitAll    = 1 << 7
	setupTaskrunFlag  = 1 << 9
	setupSingleIssuer = 1 << 12
	setupDeferTaskrun = 1 << 13

	featureNoIOWait = 1 << 17

	enterGetEvents = 1 << 0
	enterExtArg    = 1 << 3
	enterNoIOWait  = 1 << 7

	registerEnable     = 12
	registerBufferRing = 22

	offsetOfRings       = 0
	offsetOfSubmissions = 0x10000000

	statusOverflow = 1 << 1
	statusTaskrun  = 1 << 2
)

const (
	opPoll    = 6
	opSendmsg = 9
	opAccept  = 13
	opCancel  = 14
	opClose   = 19
	opSend    = 26
	opRecv    = 27

	submitSelectBuffer = 1 << 5
	submitSkipSuccess  = 1 << 6

	pollMultishot   = 1 << 0
	acceptMultishot = 1 << 0
	recvMultishot   = 1 << 1
	cancelAny       = 1 << 2

	completedBuffer      = 1 << 0
	completedMore        = 1 << 1
	completedBufferShift = 16
)

// submission is struct io_uring_sqe.
type submission struct {
	opcode   uint8
	flags    uint8
	modifier uint16 // ioprio
	fd       int32
	_        uint64
	address  uint64
	length   uint32
	opFlags  uint32
	token    Token
	_        [2]uint16 // the buffer group, always 0, and the personality
	limit    uint32    // optlen
	_        [2]uint64
}

// completion is struct io_uring_cqe.
type completion struct {
	token  Token
	result int32
	flags  uint32
}

// parameters is struct io_uring_params.
type parameters struct {
	submissions, completions, flags, _, _, features uint32
	_                                               [4]uint32

	sq struct {
		head, tail, _, _, flags, _, array uint32
		_                                 [3]uint32
	}
	cq struct {
		head, tail, _, _, _, entries uint32
		_                            [4]uint32
	}
}

// providedBuffer is struct io_uring_buf. The ring's tail lies in the first one.
type providedBuffer struct {
	address uint64
	length  uint32
	id      uint16
	tail    uint16
}

// bufferRegistration is struct io_uring_buf_reg.
type bufferRegistration struct {
	address uint64
	entries uint32
	_       [7]uint32
}

// waitArgument is struct io_uring_getevents_arg.
type waitArgument struct {
	_       [2]uint64
	timeout uint64
}

// timespec is struct __kernel_timespec, which has 64-bit fields on every architecture.
type timespec struct{ seconds, nanoseconds int64 }
