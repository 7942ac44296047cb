// Package daemon is `autotune serve`: the HTTP API over a queue of studies, and its client.
//
// A space runs commands, so whoever has the token has the daemon's account. Nothing but /healthz answers without it.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
	"autotune/internal/plan"
)

// DefaultListen is where the daemon listens unless told otherwise.
const DefaultListen = "127.0.0.1:7470"

// The limits on a client. None bounds a whole answer, so an event stream may last.
const (
	maxHeaderBytes = 32 << 10
	maxBodyBytes   = 4 << 20
	headerTimeout  = 5 * time.Second
	readTimeout    = 15 * time.Second
	writeTimeout   = 30 * time.Second // for each chunk
	idleTimeout    = time.Minute
)

// Options are the flags of serve.
type Options struct {
	Dir, Listen     string
	TLSCert, TLSKey string
	AllowedHosts    []string
	Tolerance       uint64
	Hooks           queue.Hooks
	Version         string
}

// server answers requests.
type server struct {
	queue    *queue.Queue
	watches  *watcher.Watches
	log      hclog.Logger
	version  string
	token    string
	hosts    hosts
	sessions sessions
	memory   memoryReleaser
}

func badInput(format string, args ...any) error {
	return &plan.InputError{Err: fmt.Errorf(format, args...)}
}

// Serve runs the daemon until ctx ends. It calls ready with its URL once it takes requests.
func Serve(ctx context.Context, options Options, log hclog.Logger, ready func(url string)) error {
	limitHeap()
	secure, err := options.check()
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return err
	}
	stateDir := folder(dir)
	release, err := stateDir.lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	s := &server{log: log, version: options.Version}
	if s.token, err = stateDir.ensureToken(log); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	if s.queue, err = queue.Open(queue.Options{Dir: dir, Tolerance: options.Tolerance, Hooks: options.Hooks, Token: s.token, Log: log}); err != nil {
		return err
	}
	defer s.queue.Close()
	if s.watches, err = watcher.Open(dir, s.queue, log); err != nil {
		return err
	}

	address := listener.Addr().(*net.TCPAddr)
	s.hosts = hostsFor(options, address.IP, secure)
	if secure == nil && !address.IP.IsLoopback() {
		log.Warn("serving plain HTTP beyond loopback: anyone who sees the traffic can read the token and run commands as you; give --tls-cert and --tls-key, or use an ssh port forward")
	}
	url := urlOf(options.Listen, address, secure != nil)
	if err := queue.WritePrivate(stateDir.addressFile(), []byte(url+"\n")); err != nil {
		return err
	}
	ready(url)
	return s.run(ctx, listener, secure)
}

func (s *server) run(ctx context.Context, listener net.Listener, secure *tls.Config) error {
	group, ctx := errgroup.WithContext(ctx)
	web := &http.Server{
		Handler: s.handler(), TLSConfig: secure, BaseContext: func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		DisableGeneralOptionsHandler: true, ErrorLog: s.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	group.Go(func() error { return s.queue.Run(ctx) })
	group.Go(func() error { return s.watches.Run(ctx) })
	group.Go(func() error {
		if secure != nil {
			return web.ServeTLS(listener, "", "")
		}
		return web.Serve(listener)
	})
	<-ctx.Done()
	s.log.Info("stopping; studies resume when the daemon next starts")
	last, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if web.Shutdown(last) != nil {
		web.Close()
	}
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// check returns the TLS configuration, if there is to be one.
func (o Options) check() (*tls.Config, error) {
	if o.Dir == "" {
		return nil, badInput("give the daemon's folder with --dir")
	}
	if _, err := net.ResolveTCPAddr("tcp", o.Listen); err != nil || o.Listen == "" {
		return nil, badInput("--listen: %q is not a valid address; write it as %s", o.Listen, DefaultListen)
	}
	if err := o.Hooks.Check(); err != nil {
		return nil, badInput("%w", err)
	}
	if o.TLSCert == "" && o.TLSKey == "" {
		return nil, nil
	}
	if o.TLSCert == "" || o.TLSKey == "" {
		return nil, badInput("give both --tls-cert and --tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
	if err != nil {
		return nil, badInput("--tls-cert %s, --tls-key %s: %w", o.TLSCert, o.TLSKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// urlOf keeps the host as it was given, since that is what a certificate names.
func urlOf(listen string, address *net.TCPAddr, secure bool) string {
	host, _, _ := net.SplitHostPort(listen)
	scheme := "http://"
	if address.IP.IsUnspecified() {
		host = "localhost"
	}
	if secure {
		scheme = "https://"
		if name, err := os.Hostname(); err == nil && address.IP.IsUnspecified() {
			host = name
		}
	}
	return scheme + net.JoinHostPort(host, fmt.Sprint(address.Port))
}
