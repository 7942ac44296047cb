package loadgen

import (
	"errors"
	"io"
	"iter"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socketSet finds the readable ones among many sockets with one system call. Its calls never wait, so they are
// made raw: told of a call, the scheduler wakes its monitor thread, which costs more than the call.
type socketSet struct {
	epoll  int
	events [4096]unix.EpollEvent // the kernel takes turns if more are ready
}

func newSocketSet() (*socketSet, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &socketSet{epoll: epoll}, err
}

// add watches a copy of the connection's descriptor, and returns it.
func (s *socketSet) add(conn syscall.Conn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil || err != nil {
		return 0, errors.Join(closed, err)
	}
	if err := unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// remove does not leave it to close to end the watch: a child between fork and exec holds the socket too.
func (s *socketSet) remove(fd int) error {
	return errors.Join(unix.EpollCtl(s.epoll, unix.EPOLL_CTL_DEL, fd, nil), unix.Close(fd))
}

func (s *socketSet) close() { _ = unix.Close(s.epoll) }

func (s *socketSet) readable() iter.Seq[int] {
	return func(yield func(int) bool) {
		n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.epoll), uintptr(unsafe.Pointer(&s.events[0])), uintptr(len(s.events)), 0, 0, 0)
		for _, event := range s.events[:max(int(n), 0)] { // if interrupted, the next round finds them
			if !yield(int(event.Fd)) {
				return
			}
		}
	}
}

// read never waits: with nothing to read it returns 0 and no error.
func (s *socketSet) read(fd int, buffer []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), unix.MSG_DONTWAIT, 0, 0)
	switch {
	case errno == unix.EAGAIN, errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

// pause sleeps without telling the scheduler, where another processor can run everything else. A sleep that it knows
// of wakes two more threads each time. The runtime can still interrupt this one with a signal.
func pause(d time.Duration) {
	if runtime.GOMAXPROCS(0) == 1 {
		time.Sleep(d)
		return
	}
	length := unix.NsecToTimespec(d.Nanoseconds())
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
}
