package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Tool returns the path of a control-plane binary, or of helm.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("KUBE_BIN"), filepath.Join(Root(), ".tools", "kube", "bin")), name)
	if _, err := os.Stat(path); err != nil {
		tb.Fatalf("%v: `make e2e` installs it, or set KUBE_BIN to a folder that has it", err)
	}
	return path
}

// RequireAutoscaler returns the path of the Cluster Autoscaler binary, and
// skips the test if there is none. Call it before [New].
func RequireAutoscaler(tb testing.TB) string {
	tb.Helper()
	path := os.Getenv("CLUSTER_AUTOSCALER")
	if path == "" {
		tb.Skip("needs a real Cluster Autoscaler: make e2e CLUSTER_AUTOSCALER=/path/to/binary")
	}
	return path
}

// Binary returns the path of the warmscaler binary, which it builds on first use.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	check(tb, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("WARMSCALER"); path != "" {
		return path, nil
	}
	path := filepath.Join(Root(), "bin", "warmscaler")
	cmd := exec.CommandContext(context.Background(), "go", "build", "-tags", "grpcnotrace", "-o", path, "./cmd/warmscaler")
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building warmscaler: %w\n%s", err, output)
	}
	return path, nil
})
