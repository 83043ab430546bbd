package main

import (
	"archive/tar"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// build compiles an empty program, which stands in for warmscaler.
func build(t *testing.T, goos, goarch string) string {
	t.Helper()
	source, binary := filepath.Join(t.TempDir(), "main.go"), filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(source, []byte("package main\nfunc main() {}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", binary, source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

func untar(t *testing.T, archive io.ReadCloser) string {
	t.Helper()
	defer archive.Close()
	dir := t.TempDir()
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		path := filepath.Join(dir, must(header, err).Name)
		if header.Typeflag == tar.TypeDir {
			err = os.Mkdir(path, 0o755)
		} else {
			err = os.WriteFile(path, must(io.ReadAll(r)), header.FileInfo().Mode())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestPushAndArchiveHoldTheSameImages(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	binaries := map[string]string{"amd64": build(t, "linux", "amd64"), "arm64": build(t, "linux", "arm64")}
	paths := []string{binaries["amd64"], binaries["arm64"]}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/team/warmscaler"
	file := filepath.Join(t.TempDir(), "image.tar")

	must(run(t.Context(), paths, "1.2.3", "", repository))
	must(run(t.Context(), paths, "1.2.3", file, ""))

	pushed := must(remote.Index(must(name.NewTag(repository + ":1.2.3"))))
	// Finding it under the same digest also shows that the build is repeatable.
	archived := must(must(layout.ImageIndexFromPath(untar(t, must(os.Open(file))))).ImageIndex(must(pushed.Digest())))
	for _, index := range []v1.ImageIndex{pushed, archived} {
		if err := validate.Index(index); err != nil {
			t.Error(err)
		}
	}
	for arch, binary := range binaries {
		image := must(remote.Image(must(name.NewTag(repository+":1.2.3")), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		config, root := must(image.ConfigFile()).Config, untar(t, mutate.Extract(image))
		entrypoint := filepath.Join(root, config.Entrypoint[0])
		if string(must(os.ReadFile(entrypoint))) != string(must(os.ReadFile(binary))) {
			t.Errorf("%s: the entrypoint is not that platform's binary", arch)
		}
		if mode := must(os.Stat(entrypoint)).Mode(); config.User != "65532:65532" || mode&0o001 == 0 {
			t.Errorf("%s: user %q, mode %v; want a non-root user who may run it", arch, config.User, mode)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(must(os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")))) {
			t.Errorf("%s: no trust roots", arch)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct{ name, binary, file, repository, want string }{
		{"another OS", build(t, "darwin", "arm64"), filepath.Join(t.TempDir(), "image.tar"), "", "static Linux binary"},
		{"a URL", build(t, "linux", "amd64"), "", "https://127.0.0.1/Warmscaler", "is not REGISTRY/REPOSITORY"},
		{"no destination", "program", "", "", "usage"},
	} {
		if _, err := run(t.Context(), []string{tc.binary}, "1", tc.file, tc.repository); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want an error with %q", tc.name, err, tc.want)
		}
	}
}
