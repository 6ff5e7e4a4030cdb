package sys

import "golang.org/x/sys/unix"

// PollMask is what to ask of poll(2) for an interest.
func PollMask(interest Events) (mask uint32) {
	if interest&Readable != 0 {
		mask |= unix.POLLIN | unix.POLLRDHUP
	}
	if interest&Writable != 0 {
		mask |= unix.POLLOUT
	}
	return mask
}

// FromPollMask reads what poll(2) answered.
func FromPollMask(mask uint32) Events {
	if mask&unix.POLLNVAL != 0 {
		mask |= unix.POLLERR
	}
	return FromEpollMask(mask)
}

// FromEpollMask reads an epoll or poll mask; their bits are the same.
func FromEpollMask(mask uint32) (events Events) {
	if mask&unix.EPOLLIN != 0 {
		events |= Readable
	}
	if mask&unix.EPOLLOUT != 0 {
		events |= Writable
	}
	if mask&(unix.EPOLLRDHUP|unix.EPOLLPRI) != 0 {
		events |= Readable | Hangup
	}
	if mask&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		events |= Readable | Writable | Hangup | Failed
	}
	return events
}
