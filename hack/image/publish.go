package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// writeArchive writes the index as a tar file of an OCI image layout.
func writeArchive(index v1.ImageIndex, tag, path string) error {
	dir, err := os.MkdirTemp("", "warmscaler-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := store.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag})); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := tar.NewWriter(file)
	return errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), file.Close())
}

// push uploads the index and returns its tagged name.
func push(ctx context.Context, index v1.ImageIndex, tag, repository string) (string, error) {
	// With no default, a slip cannot publish the image on Docker Hub.
	ref, err := name.NewTag(repository, name.WithDefaultTag(tag), name.WithDefaultRegistry(""))
	if err != nil || ref.RegistryStr() == "" {
		return "", fmt.Errorf("%q is not REGISTRY/REPOSITORY[:TAG], such as registry.example/warmscaler", repository)
	}
	if err := remote.WriteIndex(ref, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("push %s (does the repository exist, and are you logged in?): %w", ref.Name(), err)
	}
	return ref.Name(), nil
}
