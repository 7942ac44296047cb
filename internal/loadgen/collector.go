package loadgen

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Waking a goroutine for every chunk costs far more than reading the chunk. So at high concurrency, a stream that has had its
// first token is handed to one collector, which only reads bytes and notes when they came. The stream's own goroutine
// parses them later, many at a time, and takes its times from those notes.
const (
	collectorThreshold = 128 // requests in flight; below this, every chunk is timed as it comes
	collectInterval    = 2 * time.Millisecond
	parseInterval      = 2500 * time.Millisecond
	parseBytes         = 32 << 10 // collected bytes that are worth waking the parser for
	maxUnparsed        = 1 << 20  // beyond this, the socket is left to fill
)

// collector reads the sockets that were handed to it. Its goroutine runs only while it has any.
type collector struct {
	mu      sync.Mutex // also keeps a descriptor from being closed, and reused, while it is read
	sockets *socketSet // nil while idle
	streams map[int]*streamConn
}

// streamConn is a connection whose reading can be handed to the collector.
type streamConn struct {
	net.Conn
	collector *collector

	handedOff atomic.Bool
	closed    bool // guarded by the collector's lock, as are the next two
	fd        int
	clock     func() time.Duration
	wake      chan struct{}

	mu        sync.Mutex
	collected batch
	err       error // what follows the collected bytes

	parsing     batch // the reader's own, as are the next three
	next, taken int
	arrived     time.Duration // when the bytes that Read last returned came
}

// batch is bytes from a socket, in the segments in which they came.
type batch struct {
	data     []byte
	segments []segment
}

// batches are reused, as growing them anew for each stream costs as much as parsing it.
var batches = sync.Pool{New: func() any { return &batch{make([]byte, 0, 4<<10), make([]segment, 0, 64)} }}

// recycle gives up the buffers of a stream whose reader has finished.
func (s *streamConn) recycle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range []*batch{&s.collected, &s.parsing} {
		batches.Put(&batch{b.data[:0], b.segments[:0]})
		*b = batch{}
	}
	s.next, s.taken, s.err = 0, 0, net.ErrClosed
}

type segment struct {
	end int
	at  time.Duration
}

func (c *collector) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	var conn net.Conn
	numeric, err := netip.ParseAddrPort(address)
	if err == nil { // spares the resolver
		conn, err = dialer.DialTCP(ctx, network, netip.AddrPort{}, numeric)
	} else {
		conn, err = dialer.DialContext(ctx, network, address)
	}
	if err != nil {
		return nil, err
	}
	return &streamConn{Conn: conn, collector: c}, nil
}

// handOff gives the socket to the collector, if this platform has one. It must be called between two Reads.
func (s *streamConn) handOff(clock func() time.Duration) bool {
	c := s.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sockets == nil {
		sockets, err := newSocketSet()
		if err != nil {
			return false
		}
		c.sockets, c.streams = sockets, map[int]*streamConn{}
		go c.run()
	}
	fd, err := c.sockets.add(s.Conn.(syscall.Conn))
	if err != nil {
		return false
	}
	_ = s.Conn.Close() // the copy lives on, out of sight of Go's own poller
	s.fd, s.clock, s.arrived, s.wake = fd, clock, clock(), make(chan struct{}, 1)
	s.collected, s.parsing = *batches.Get().(*batch), *batches.Get().(*batch)
	c.streams[fd] = s
	s.handedOff.Store(true)
	return true
}

func (c *collector) run() {
	buffer := make([]byte, 64<<10)
	for busy := true; busy; {
		pause(collectInterval)
		c.mu.Lock()
		for fd := range c.sockets.readable() {
			c.streams[fd].collect(c.sockets, buffer)
		}
		if busy = len(c.streams) > 0; !busy {
			c.sockets.close()
			c.sockets = nil
		}
		c.mu.Unlock()
	}
}

func (s *streamConn) collect(sockets *socketSet, buffer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || len(s.collected.data) > maxUnparsed {
		return
	}
	n, err := sockets.read(s.fd, buffer)
	if s.err = err; n > 0 {
		s.collected.data = append(s.collected.data, buffer[:n]...)
		s.collected.segments = append(s.collected.segments, segment{len(s.collected.data), s.clock()})
	}
	if err != nil || len(s.collected.data) >= parseBytes || mayEnd(buffer[:n]) {
		s.signal()
	}
}

// mayEnd spots the end of an answer, so that a closed loop's next request does not wait for the parser's turn.
func mayEnd(data []byte) bool {
	tail := data[max(len(data)-40, 0):]
	return bytes.Contains(tail, []byte("[DONE]")) || bytes.Contains(tail, []byte("message_stop")) || bytes.HasSuffix(tail, []byte("0\r\n\r\n"))
}

func (s *streamConn) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Read returns bytes of one segment only, so that whatever they complete was complete at that segment's time.
func (s *streamConn) Read(p []byte) (int, error) {
	if !s.handedOff.Load() {
		return s.Conn.Read(p)
	}
	for s.next == len(s.parsing.segments) {
		if err := s.awaitBatch(); err != nil {
			return 0, err
		}
	}
	current := s.parsing.segments[s.next]
	n := copy(p, s.parsing.data[s.taken:current.end])
	s.taken, s.arrived = s.taken+n, current.at
	if s.taken == current.end {
		s.next++
	}
	return n, nil
}

func (s *streamConn) awaitBatch() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.mu.Unlock()
		select {
		case <-s.wake:
		case <-time.After(parseInterval):
		}
		s.mu.Lock()
	}
	s.parsing, s.collected = s.collected, batch{s.parsing.data[:0], s.parsing.segments[:0]}
	s.next, s.taken = 0, 0
	if len(s.parsing.segments) > 0 {
		return nil
	}
	return s.err
}

func (s *streamConn) Close() error {
	c := s.collector
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	if s.closed = true; !s.handedOff.Load() {
		return s.Conn.Close()
	}
	s.mu.Lock()
	if s.err == nil {
		s.err = net.ErrClosed
	}
	s.mu.Unlock()
	s.signal()
	delete(c.streams, s.fd)
	return c.sockets.remove(s.fd)
}
