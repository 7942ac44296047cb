package loadgen

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
)

// direct sends each plain HTTP request over a connection of its own, on the caller's goroutine.
//
// Connections are not reused because llama.cpp offers keep-alive and then closes after a stream, and a retry would
// hide real resets. Without reuse, the three goroutines that http.Transport starts for a connection only cost CPU.
type direct struct{ dial dialFunc }

func (d direct) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	conn, err := d.dial(ctx, "tcp", net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: conn})
	}
	body := &directBody{ctx: ctx, conn: conn, release: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	closing := *request
	closing.Close = true
	writeErr := closing.Write(conn) // a server may refuse a request, and say why, before it has read all of it
	reader := bufio.NewReader(conn)
	for {
		response, err := http.ReadResponse(reader, request)
		if errors.Is(err, io.ErrUnexpectedEOF) { // no answer had begun
			err = io.EOF
		}
		if err != nil {
			_ = body.Close()
			return nil, cmp.Or(ctx.Err(), writeErr, err)
		}
		if response.StatusCode >= http.StatusOK {
			body.Reader, response.Body = response.Body, body
			return response, nil
		}
	}
}

// directBody owns its connection.
type directBody struct {
	io.Reader
	ctx     context.Context
	conn    net.Conn
	release func() bool
}

func (b *directBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(b.ctx.Err(), err)
	}
	return n, err
}

func (b *directBody) Close() error {
	b.release()
	return b.conn.Close()
}
