package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/sirupsen/logrus"
)

// TLSFiles names PEM files. With a ClientCA, clients must present a certificate
// that it has signed.
type TLSFiles struct{ Cert, Key, ClientCA string }

// Load returns a configuration that reads the files again for each connection,
// which is rare, so that renewed certificates need no restart. While they are
// unreadable or half replaced, it serves the last good ones.
func (f TLSFiles) Load(log logrus.FieldLogger) (*tls.Config, error) {
	first, err := f.read()
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Config]
	current.Store(first)
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			if next, err := f.read(); err != nil {
				log.WithError(err).Warn("Keeping the previous certificates")
			} else {
				current.Store(next)
			}
			return current.Load(), nil
		},
	}, nil
}

func (f TLSFiles) read() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("load certificate %s with key %s (both must be readable PEM files, and a pair): %w", f.Cert, f.Key, err)
	}
	// A resumed session would skip the check against a replaced authority.
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}
	if f.ClientCA == "" {
		return config, nil
	}
	authority, err := os.ReadFile(f.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("load the authority for client certificates (it must be a readable PEM file): %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no certificate: it must be the PEM of the authority that signs clients", f.ClientCA)
	}
	return config, nil
}
