package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodegate/nodegate/test/image"
)

// Namespace is where Install puts nodegate, and the name of the Helm release.
const Namespace = "nodegate"

// Install builds nodegate from the checkout, loads its image on every node, and installs or upgrades the chart.
// The extra arguments go to Helm.
func (l *Lab) Install(ctx context.Context, helmArgs ...string) error {
	tag, err := l.LoadImage(ctx)
	if err != nil {
		return err
	}
	l.say("helm install")
	_, err = output(l.Client(ctx, "helm", append([]string{
		"upgrade", "--install", Namespace, filepath.Join(l.root, "charts", "nodegate"),
		"--namespace", Namespace, "--create-namespace", "--wait", "--timeout=5m",
		"--set-string", "image.repository=" + registryHost + "/nodegate,image.tag=" + tag,
	}, helmArgs...)...))
	return err
}

// LoadImage builds nodegate's image and loads it on every node. The tag it returns changes with the binary.
func (l *Lab) LoadImage(ctx context.Context) (string, error) {
	l.say("building nodegate's image")
	img, err := image.BuildNodegate(ctx, l.Program("nodegate"), "lab", "amd64")
	if err != nil {
		return "", err
	}
	binary, err := os.ReadFile(l.Program("nodegate"))
	if err != nil {
		return "", err
	}
	tag := fmt.Sprintf("lab-%x", sha256.Sum256(binary))[:16]
	scratch, err := os.MkdirTemp(l.path(), "image")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	archive, err := os.Create(filepath.Join(scratch, "image.tar"))
	if err != nil {
		return "", err
	}
	err = image.Layout{Dir: scratch}.WriteArchive(archive, registryHost+"/nodegate:"+tag, img)
	if err := errors.Join(err, archive.Close()); err != nil {
		return "", err
	}
	return tag, l.importImage(ctx, archive.Name())
}
