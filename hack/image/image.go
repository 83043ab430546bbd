package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"encoding/pem"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binaryPath = "usr/local/bin/warmscaler"
	rootsPath  = "etc/ssl/certs/ca-certificates.crt"
	// user is numeric, so that the kubelet can tell that it is not root.
	user = "65532:65532"
)

// newIndex returns an index with one image for each binary.
func newIndex(binaries []string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, path := range binaries {
		image, platform, err := newImage(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func newImage(path string) (v1.Image, *v1.Platform, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	config, err := configFor(binary)
	if err != nil {
		return nil, nil, err
	}
	layer, err := newLayer(binary)
	if err != nil {
		return nil, nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	if base, err = mutate.ConfigFile(base, config); err != nil {
		return nil, nil, err
	}
	image, err := mutate.AppendLayers(base, layer)
	return image, config.Platform(), err
}

// configFor takes the platform and the version from the binary, so that they cannot be wrong.
func configFor(binary []byte) (*v1.ConfigFile, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return nil, err
	}
	built := map[string]string{}
	for _, setting := range info.Settings {
		built[setting.Key] = setting.Value
	}
	if built["GOOS"] != "linux" || built["CGO_ENABLED"] != "0" {
		return nil, fmt.Errorf("built with GOOS=%s CGO_ENABLED=%s, but the image needs a static Linux binary", built["GOOS"], built["CGO_ENABLED"])
	}
	return &v1.ConfigFile{
		OS:           "linux",
		Architecture: built["GOARCH"],
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/" + binaryPath},
			Env:        []string{"PATH=/usr/local/bin"},
			User:       user,
			Labels: map[string]string{
				"org.opencontainers.image.title":    "warmscaler",
				"org.opencontainers.image.licenses": "Apache-2.0",
				"org.opencontainers.image.version":  info.Main.Version,
				"org.opencontainers.image.revision": built["vcs.revision"],
			},
		},
	}, nil
}

func newLayer(binary []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	// tar takes a name that ends in a slash for a directory.
	for _, entry := range []struct {
		name    string
		mode    int64
		content []byte
	}{
		{"etc/", 0o755, nil},
		{"etc/ssl/", 0o755, nil},
		{"etc/ssl/certs/", 0o755, nil},
		{rootsPath, 0o444, trustRoots()},
		{"usr/", 0o755, nil},
		{"usr/local/", 0o755, nil},
		{"usr/local/bin/", 0o755, nil},
		{binaryPath, 0o555, binary},
	} {
		if err := w.WriteHeader(&tar.Header{Name: entry.name, Mode: entry.mode, Size: int64(len(entry.content))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(entry.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(6), tarball.WithCompressedCaching)
}

// trustRoots returns Mozilla's root certificates, less those that are trusted
// only under a constraint, which a PEM file cannot express.
func trustRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
