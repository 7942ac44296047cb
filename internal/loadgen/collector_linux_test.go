package loadgen

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

func TestCollectedBytesKeepTheTimeTheyCame(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := (&collector{}).dial(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer near.Close()
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}

	// The clock gives the next of these times whenever it is read, which tells the test that the bytes were collected.
	conn, times, read := near.(*streamConn), make(chan time.Duration, 1), make(chan struct{}, 1)
	clock := func() time.Duration { defer func() { read <- struct{}{} }(); return <-times }
	times <- 0
	if !conn.handOff(clock) {
		t.Fatal("not handed over")
	}
	<-read
	for i, text := range []string{"abc", "de"} {
		times <- time.Duration(i+1) * time.Hour
		_, _ = io.WriteString(far, text)
		<-read
	}
	_ = far.Close()

	for _, want := range []struct {
		text string
		at   time.Duration
	}{{"ab", time.Hour}, {"c", time.Hour}, {"de", 2 * time.Hour}} {
		buffer := make([]byte, 2)
		if n, err := conn.Read(buffer); err != nil || string(buffer[:n]) != want.text || conn.arrived != want.at {
			t.Fatalf("read %q of %s, error %v; want %+v", buffer[:n], conn.arrived, err, want)
		}
	}
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("error %v", err)
	}
}

// highConcurrency starts a server that holds every stream until all are open, before and after its first token.
func highConcurrency(t *testing.T, users int, rest func(*call)) Target {
	var arrived, begun sync.WaitGroup
	arrived.Add(users)
	begun.Add(users)
	listener := httptest.NewServer(&server{script: func(c *call) {
		arrived.Done()
		arrived.Wait()
		c.tokens(1, 0, 0)
		begun.Done()
		begun.Wait()
		rest(c)
	}})
	t.Cleanup(listener.Close)
	return Target{URL: listener.URL}
}

func TestCollectedStreamsEndInEveryWay(t *testing.T) {
	target := highConcurrency(t, 300, func(c *call) {
		c.tokens(19, 5*ms, 5*ms)
		switch c.number % 10 {
		case 0:
			panic(http.ErrAbortHandler)
		case 1:
			c.event(`{"error":"died"}`)
		default:
			c.finish("length", 1, 20)
		}
	})
	r := mustRun(t, target, specOf(t, "concurrency=300 requests=300 output-tokens=20 warmup=0"), Options{})
	if r.OK != 240 || r.Errors["stream-cut"] != 30 || r.Errors["stream-error"] != 30 || r.Intervals["p50-itl"].Samples != 240*19 {
		t.Errorf("%+v", r)
	}
}

func TestCancelEndsCollectedStreams(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	target := highConcurrency(t, 200, func(c *call) {
		c.tokens(5, 5*ms, 5*ms)
		cancel()
		c.hang()
	})
	if r, err := Run(ctx, target, specOf(t, "concurrency=200 requests=200 warmup=0"), Options{}); !errors.Is(err, context.Canceled) || r.Errors["interrupted"] != 200 {
		t.Errorf("error %v, result %+v", err, r)
	}
}
