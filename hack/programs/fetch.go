package programs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Dir is the directory that holds the package's commands once it is fetched.
func (p Package) Dir() string {
	if named := os.Getenv("NODEGATE_PROGRAMS"); named != "" {
		named, _ = filepath.Abs(named)
		if dir := filepath.Join(named, p.String()); p.isIn(dir) {
			return dir
		}
		if p.usual && p.isIn(named) {
			return named
		}
	}
	return filepath.Join(cacheDir(), p.String())
}

// Path is the file of one of the package's commands once it is fetched.
func (p Package) Path(command string) string { return filepath.Join(p.Dir(), command) }

func (p Package) isIn(dir string) bool {
	return !slices.ContainsFunc(p.Commands, func(command string) bool {
		info, err := os.Stat(filepath.Join(dir, command))
		return err != nil || !info.Mode().IsRegular()
	})
}

func (p Package) present() bool { return p.isIn(p.Dir()) }

func cacheDir() string {
	base, err := os.UserCacheDir()
	if err != nil {
		base = os.TempDir()
	}
	return filepath.Join(base, "nodegate")
}

// Fetch brings the packages that are missing. It says first how much that is,
// reports its progress, and is safe to call from several processes at once.
func Fetch(ctx context.Context, progress io.Writer, packages ...Package) error {
	missing := slices.DeleteFunc(slices.Clone(packages), Package.present)
	if len(missing) == 0 {
		return nil
	}
	// Every source is chosen first, so that a fetch that cannot work stops at once.
	sources := make([]source, len(missing))
	for i, p := range missing {
		var err error
		if sources[i], err = p.source(ctx); err != nil {
			return err
		}
	}
	announce(progress, missing)
	for i, p := range missing {
		fmt.Fprintf(progress, "  [%d/%d] %s, %s ", i+1, len(missing), p, sources[i].name)
		if err := withDots(progress, func() error { return p.install(ctx, sources[i]) }); err != nil {
			return fmt.Errorf("fetching %s: %w", p, err)
		}
	}
	return nil
}

func announce(progress io.Writer, packages []Package) {
	var megabytes int
	var names []string
	for _, p := range packages {
		megabytes += p.megabytes
		names = append(names, p.Name)
	}
	fmt.Fprintf(progress, "Fetching %s (at most about %d MB, once) into %s\n", strings.Join(names, ", "), megabytes, cacheDir())
}

func withDots(progress io.Writer, work func() error) error {
	start, done := time.Now(), make(chan error, 1)
	go func() { done <- work() }()
	for {
		select {
		case <-time.After(3 * time.Second):
			fmt.Fprint(progress, ".")
		case err := <-done:
			fmt.Fprintf(progress, " %s\n", time.Since(start).Round(time.Second))
			return err
		}
	}
}

// install fills a scratch directory and renames it, so that the cache never holds half a package.
func (p Package) install(ctx context.Context, from source) error {
	dir := filepath.Join(cacheDir(), p.String())
	lock, err := lockFile(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if p.present() {
		return nil
	}
	scratch := dir + ".partial"
	bin := filepath.Join(scratch, "commands")
	defer os.RemoveAll(scratch)
	if err := errors.Join(os.RemoveAll(dir), os.RemoveAll(scratch), os.MkdirAll(bin, 0o755)); err != nil {
		return err
	}
	if err := from.fetch(ctx, scratch, bin); err != nil {
		return err
	}
	return os.Rename(bin, dir)
}

// lockFile takes a lock that ends when the file is closed or the process dies.
func lockFile(ctx context.Context, path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err(), file.Close())
		}
		time.Sleep(100 * time.Millisecond)
	}
}
