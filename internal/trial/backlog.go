package trial

import (
	"fmt"
	"sync"
)

// lineOverhead is about what a waiting line costs beyond its text.
const lineOverhead = 32

// backlog hands lines to a slower reader without ever making their writer wait, as a server that blocks on its log
// would be measured as slow. When it is full it drops the oldest: a process that fails says why last.
type backlog struct {
	limit int

	mu      sync.Mutex
	changed sync.Cond
	lines   []string
	bytes   int
	dropped int // since the last line that was read
	// Lines are numbered from 1 as they are added. All up to settled have been read or dropped.
	added, settled int
	closed         bool
}

func newBacklog(limit int, read func(line string)) *backlog {
	b := &backlog{limit: limit}
	b.changed.L = &b.mu
	go b.deliver(read)
	return b
}

func (b *backlog) add(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines, b.bytes = append(b.lines, line), b.bytes+len(line)+lineOverhead
	for b.added++; b.bytes > b.limit && len(b.lines) > 1; b.dropped++ {
		b.pop()
	}
	b.changed.Broadcast()
}

func (b *backlog) pop() string {
	line := b.lines[0]
	b.lines[0] = ""
	b.lines, b.bytes = b.lines[1:], b.bytes-len(line)-lineOverhead
	return line
}

func (b *backlog) deliver(read func(string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed {
		if len(b.lines) == 0 {
			b.changed.Wait()
			continue
		}
		line, dropped := b.pop(), b.dropped
		b.dropped = 0
		b.mu.Unlock()
		if dropped > 0 {
			read(fmt.Sprintf("autotune: %d lines are left out here, as they came faster than they could be read", dropped))
		}
		read(line)
		b.mu.Lock()
		b.settled += dropped + 1
		b.changed.Broadcast()
	}
}

// wait returns once the lines added before the call are settled.
func (b *backlog) wait() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for last := b.added; b.settled < last && !b.closed; {
		b.changed.Wait()
	}
}

func (b *backlog) close() {
	b.wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.changed.Broadcast()
}
