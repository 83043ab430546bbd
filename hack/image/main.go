// Command image wraps static warmscaler binaries in a multi-platform OCI image,
// with no base image and no container engine, and writes it to a file or
// pushes it. The same binaries always give the same digest.
//
// It is a module of its own, to keep its dependencies out of the product.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
)

func main() {
	log.SetFlags(0)
	tag := flag.String("tag", "latest", "the tag, unless -push names one")
	file := flag.String("file", "", "write an OCI archive to this `path`")
	repository := flag.String("push", "", "push to this `repository`, with the credentials of docker login")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	result, err := run(ctx, flag.Args(), *tag, *file, *repository)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(os.Stdout, result)
}

func run(ctx context.Context, binaries []string, tag, file, repository string) (string, error) {
	if len(binaries) == 0 || (file == "") == (repository == "") {
		return "", errors.New("usage: image [-tag TAG] (-file PATH | -push REPOSITORY) BINARY [BINARY]")
	}
	index, err := newIndex(binaries)
	if err != nil {
		return "", err
	}
	digest, err := index.Digest()
	if err != nil {
		return "", err
	}
	if file != "" {
		return fmt.Sprintf("Wrote %s (%s)", file, digest), writeArchive(index, tag, file)
	}
	pushed, err := push(ctx, index, tag, repository)
	return fmt.Sprintf("Pushed %s@%s", pushed, digest), err
}
