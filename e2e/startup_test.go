//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warmscaler/warmscaler/e2e/harness"
	"github.com/warmscaler/warmscaler/simulator"
)

func TestStartUpFailureIsOneLineWithCauseAndFix(t *testing.T) {
	aws := simulator.New(simulator.Options{})
	endpoint := httptest.NewServer(aws)
	defer endpoint.Close()
	deadCluster, missing := harness.FreeAddress(t), filepath.Join(t.TempDir(), "missing.pem")
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(kubeconfig, fmt.Appendf(nil, `
current-context: dead
contexts: [{name: dead, context: {cluster: dead}}]
clusters: [{name: dead, cluster: {server: "http://%s"}}]
`, deadCluster), 0o600); err != nil {
		t.Fatal(err)
	}

	for _, tc := range []struct {
		name       string
		args, env  []string
		cause, fix string
	}{
		{name: "wrong flag", args: []string{"--insecure", "--no-such-flag"}, cause: "--no-such-flag", fix: "--help"},
		{name: "missing region", args: []string{"--insecure"}, env: []string{"AWS_REGION="}, cause: "no AWS region", fix: "AWS_REGION"},
		{name: "unreadable certificate", args: []string{"--cert", missing, "--key-cert", missing, "--ca-cert", missing}, cause: missing, fix: "--cert"},
		{name: "unreachable cluster", args: []string{"--insecure"}, cause: deadCluster, fix: "--kubeconfig"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			args := slices.Concat([]string{"serve", "--address=127.0.0.1:0", "--kubeconfig=" + kubeconfig, harness.DiscoveryFlag}, tc.args)
			output, err := harness.Run(t, append(aws.Env(endpoint.URL), tc.env...), harness.Binary(t), args...)
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
				t.Errorf("ended with %v, want exit status 1", err)
			}
			if strings.Count(output, "\n") != 1 || !strings.Contains(output, tc.cause) || !strings.Contains(output, tc.fix) {
				t.Errorf("printed %q, want one line with %q and %q", output, tc.cause, tc.fix)
			}
			t.Log(strings.TrimSpace(output))
		})
	}
}
