package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/warmscaler/warmscaler/server"
)

type listenFlags struct {
	address, expanderAddress, metricsAddress string
	insecure                                 bool
	tls, expanderTLS                         server.TLSFiles
}

// sockets are opened before anything is loaded. A client that comes early then
// waits in the backlog; a refused one would back off for up to two minutes.
type sockets struct {
	provider, expander server.Endpoint
	metrics            net.Listener
}

func (f listenFlags) validate() error {
	switch {
	case f.address == "":
		return errors.New("--address is missing: pass HOST:PORT, such as 127.0.0.1:8086")
	case f.insecure && f.tls != server.TLSFiles{}:
		return errors.New("--insecure contradicts --cert, --key-cert and --ca-cert: pass one or the other")
	case f.insecure && !isLoopback(f.address):
		return fmt.Errorf("--insecure needs a loopback HOST:PORT, since any client could delete nodes, and --address is %q: use 127.0.0.1:PORT, or mutual TLS", f.address)
	case !f.insecure && (f.tls.Cert == "" || f.tls.Key == "" || f.tls.ClientCA == ""):
		return errors.New("mutual TLS needs all of --cert, --key-cert and --ca-cert: pass them, or --insecure on a loopback address")
	case (f.expanderAddress == "") != (f.expanderTLS.Cert == ""), (f.expanderAddress == "") != (f.expanderTLS.Key == ""):
		return errors.New("the expander needs all of --expander-address, --expander-cert and --expander-key: pass all three or none")
	default:
		return nil
	}
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(strings.TrimSpace(address))
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func (f listenFlags) listen(ctx context.Context, log logrus.FieldLogger) (s sockets, err error) {
	if err := f.validate(); err != nil {
		return s, err
	}
	if !f.insecure {
		if s.provider.TLS, err = f.tls.Load(log); err != nil {
			return s, fmt.Errorf("--cert, --key-cert, --ca-cert: %w", err)
		}
	}
	if f.expanderAddress != "" {
		if s.expander.TLS, err = f.expanderTLS.Load(log); err != nil {
			return s, fmt.Errorf("--expander-cert, --expander-key: %w", err)
		}
	}
	open := func(flag, address string) (listener net.Listener) {
		if address != "" && err == nil {
			if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", strings.TrimSpace(address)); err != nil {
				err = fmt.Errorf("%s must be a free HOST:PORT: %w", flag, err)
			}
		}
		return listener
	}
	s.provider.Listener = open("--address", f.address)
	s.expander.Listener = open("--expander-address", f.expanderAddress)
	s.metrics = open("--metrics-address", f.metricsAddress)
	if err != nil {
		s.close()
	}
	return s, err
}

func (s sockets) close() {
	for _, listener := range []net.Listener{s.provider.Listener, s.expander.Listener, s.metrics} {
		if listener != nil {
			_ = listener.Close() // Its server may have closed it already.
		}
	}
}
