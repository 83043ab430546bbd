package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/cert"
)

// newCertificateCommand serves the chart, whose image has no other program.
// Cluster Autoscaler insists on TLS for an expander, even on loopback.
func newCertificateCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "loopback-certificate DIRECTORY",
		Short:  "Write a self-signed tls.crt and tls.key for 127.0.0.1",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			// It must outlast the pod, since nothing renews it.
			chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: "127.0.0.1", MaxAge: 20 * 365 * 24 * time.Hour})
			if err != nil {
				return fmt.Errorf("make a certificate: %w", err)
			}
			return errors.Join(
				os.WriteFile(filepath.Join(args[0], "tls.crt"), chain, 0o600),
				os.WriteFile(filepath.Join(args[0], "tls.key"), key, 0o600),
			)
		},
	}
}
