// Command cmd writes nodegate's container image to a tar file, with no container engine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/nodegate/nodegate/hack/image"
)

func main() {
	version := flag.String("version", "devel", "version that the binary reports, and the image's tag")
	repository := flag.String("repository", "docker.io/library/nodegate", "full name of the image, without a tag; the default is what a bare \"nodegate\" means")
	source := flag.String("source", "", "URL of the project, in place of the one in the Dockerfile")
	arches := flag.String("arch", runtime.GOARCH, "architectures, separated by commas")
	output := flag.String("o", "dist/nodegate-image.tar", "file to write")
	flag.Parse()
	reference := *repository + ":" + *version
	if err := write(*output, reference, *source, strings.Split(*arches, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Printf("wrote %s (%s) to %s\n", reference, *arches, *output)
}

func write(output, reference, source string, arches []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	version, err := image.Tag(reference)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	// Beside the output, so that a finished archive replaces the old one in one rename.
	scratch, err := os.MkdirTemp(filepath.Dir(output), ".image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var images []image.Image
	for _, arch := range arches {
		img, err := image.BuildNodegate(ctx, filepath.Join(scratch, "nodegate-"+arch), version, arch)
		if err != nil {
			return err
		}
		if source != "" {
			img.Config.Labels[image.SourceLabel] = source
		}
		images = append(images, img)
	}
	archive, err := os.Create(filepath.Join(scratch, "image.tar"))
	if err != nil {
		return err
	}
	layout := image.Layout{Dir: scratch, Compress: true}
	if err := errors.Join(layout.WriteArchive(archive, reference, images...), archive.Close()); err != nil {
		return err
	}
	return os.Rename(archive.Name(), output)
}
