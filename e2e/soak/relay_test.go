//go:build e2e

package soak

import (
	"io"
	"net"
	"sync"
	"testing"
)

// relay forwards loopback connections, so that they can be cut or sent elsewhere.
type relay struct {
	address string

	mu     sync.Mutex
	target string
	open   map[net.Conn]bool
}

func newRelay(t *testing.T, target string) *relay {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &relay{address: listener.Addr().String(), target: target, open: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		r.pointAt("")
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.forward(t, client)
		}
	}()
	return r
}

// pointAt cuts every connection. An empty target refuses new ones too.
func (r *relay) pointAt(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
	for conn := range r.open {
		_ = conn.Close()
	}
	clear(r.open)
}

func (r *relay) forward(t *testing.T, client net.Conn) {
	t.Helper()
	defer client.Close()
	r.mu.Lock()
	target := r.target
	r.open[client] = true
	r.mu.Unlock()
	if target == "" {
		return
	}
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
