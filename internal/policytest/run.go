package policytest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gates"
	"github.com/nodegate/nodegate/internal/decode"
	"github.com/nodegate/nodegate/internal/manifest"
	"github.com/nodegate/nodegate/internal/words"
)

// The limits of a test file, and of a file of objects.
const (
	MaxFileSize    = 2 << 20
	maxObjectsSize = 16 << 20
)

// Report is what a run of some files found.
type Report struct {
	Passed int      `json:"passed"`
	Failed int      `json:"failed"`
	Cases  []Result `json:"cases"`
	// Errors are slips in the files. No case of such a file counts.
	Errors []Error `json:"errors,omitempty"`
}

// Error is a fault in a file.
type Error struct {
	File string `json:"file"`
	decode.Problem
}

// Runner runs files. It reads each policy and each file of objects once.
type Runner struct {
	// Namespace is the one that nodegate's own runs come from.
	Namespace string
	Report    Report

	policies map[string]loaded[policy]
	objects  map[string]loaded[[]object]
}

type loaded[T any] struct {
	value T
	err   error
}

type policy struct {
	*gates.Policy
	offline *gates.Offline
}

// NewRunner returns one that has run nothing.
func NewRunner(namespace string) *Runner {
	return &Runner{Namespace: namespace, Report: Report{Cases: []Result{}}, policies: map[string]loaded[policy]{}, objects: map[string]loaded[[]object]{}}
}

// RunPath runs a file, or the test files in and below a folder.
func (r *Runner) RunPath(ctx context.Context, path string) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		r.runFile(ctx, path, func([]byte) bool { return true })
		return
	}
	before := len(r.Report.Cases) + len(r.Report.Errors)
	// The slash makes the walk enter a folder that is a link.
	err := filepath.WalkDir(path+string(filepath.Separator), func(found string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && strings.HasPrefix(entry.Name(), ".") && filepath.Clean(found) != filepath.Clean(path):
			return fs.SkipDir
		case !entry.IsDir() && dataFileName.MatchString(entry.Name()):
			r.runFile(ctx, found, func(text []byte) bool { return testFileName.MatchString(entry.Name()) || looksLikeATest(text) })
		}
		return ctx.Err()
	})
	if err == nil && before == len(r.Report.Cases)+len(r.Report.Errors) {
		err = errors.New("the folder has no test file")
	}
	r.addError(path, err)
}

var (
	dataFileName = regexp.MustCompile(`(?i)^[^.].*\.(ya?ml|json)$`)
	testFileName = regexp.MustCompile(`(?i)(^|[._-])tests?\.[a-z]+$`)
	casesKey     = regexp.MustCompile(`(?m)^\W{0,5}cases"?:`)
)

// looksLikeATest takes either key, so that a slip in the other is reported and not passed over.
func looksLikeATest(text []byte) bool {
	documents, err := decode.Documents(text, 0, MaxFileSize)
	if err != nil || len(documents) == 0 {
		return casesKey.Match(text)
	}
	return decode.ValueAt(documents[0], "cases") != nil || dataFileName.MatchString(filepath.Base(decode.TextAt(documents[0], "policy")))
}

func (r *Runner) runFile(ctx context.Context, path string, isTest func(text []byte) bool) {
	text, err := decode.ReadFile(path, MaxFileSize)
	r.addError(path, err)
	if err == nil && isTest(text) {
		r.Run(ctx, path, text)
	}
}

func (r *Runner) addError(file string, err error) {
	problems, areProblems := errors.AsType[decode.Problems](err)
	if err != nil && !areProblems {
		problems = decode.Problems{{Message: err.Error()}}
	}
	for _, problem := range problems {
		r.Report.Errors = append(r.Report.Errors, Error{File: file, Problem: problem})
	}
}

// Run runs the text of a test file. The paths in it begin at that file's folder.
func (r *Runner) Run(ctx context.Context, path string, text []byte) {
	documents, err := decode.Documents(text, 0, MaxFileSize)
	if err == nil && len(documents) == 0 {
		err = errors.New("the file is empty")
	}
	r.addError(path, err)
	for _, document := range documents {
		at, file := decode.Root(grammar, 0), &File{}
		if decode.ValueAt(document, "gates") != nil || decode.ValueAt(document, "kind") != nil {
			r.addError(path, decode.FileProblem(document.Line, "this is no test file, which has the keys policy and cases"))
			return
		}
		at.Read(document, file)
		results := r.runCases(ctx, path, file, at)
		r.addError(path, at.Err())
		if at.HasProblems() {
			continue
		}
		for _, result := range results {
			r.Report.Cases = append(r.Report.Cases, result)
			if result.Passed {
				r.Report.Passed++
			} else {
				r.Report.Failed++
			}
		}
	}
}

func (r *Runner) runCases(ctx context.Context, path string, file *File, at decode.Field) (results []Result) {
	if len(file.Cases) == 0 {
		at.Child("cases").Problem("needs at least one case")
	}
	if file.Policy == "" {
		at.Child("policy").Problem("is required")
		return nil
	}
	p, err := load(r.policies, beside(path, file.Policy), r.readPolicy)
	if err != nil {
		at.Child("policy").Problem("%v", err)
		return nil
	}
	names := map[string]bool{"": true}
	for i := range file.Cases {
		c, at := &file.Cases[i], at.Child("cases").Index(i)
		if names[c.Name] {
			at.Child("name").Problem("each case needs a name of its own")
		}
		names[c.Name] = true
		c.Expect.validate(p.Policy, at.Child("expect"))
		objects, areRead := r.objectsOf(path, p.Policy, &c.Given, at.Child("given"))
		if !areRead {
			continue
		}
		k := newCluster(p.Policy, c, objects, at.Child("given"))
		if got := k.ask(ctx, c, p.offline.Snapshot(&k.Given, k.now), r.Namespace, at); !at.HasProblems() {
			result := Result{File: path, Line: at.Line(), Name: c.Name, Checks: c.Expect.compare(&got), Message: got.message}
			result.Passed = !slices.ContainsFunc(result.Checks, func(check Check) bool { return !check.Passed })
			results = append(results, result)
		}
	}
	return results
}

func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

func load[T any](cache map[string]loaded[T], path string, read func(path string) (T, error)) (T, error) {
	entry, isRead := cache[path]
	if !isRead {
		entry.value, entry.err = read(path)
		cache[path] = entry
	}
	return entry.value, entry.err
}

func (r *Runner) readPolicy(path string) (p policy, err error) {
	text, err := decode.ReadFile(path, gates.MaxPolicySize)
	if err != nil {
		return p, err
	}
	if p.Policy, err = gates.Parse(text); err != nil {
		r.addError(path, err)
		return p, fmt.Errorf("%s is invalid", words.Quote(filepath.Base(path)))
	}
	p.offline, err = gates.NewOffline(p.Policy)
	return p, err
}

func (r *Runner) objectsOf(path string, policy *gates.Policy, given *Given, at decode.Field) (all []object, areRead bool) {
	areRead = true
	add := func(objects []object, err error, at decode.Field) {
		all = append(all, objects...)
		if err != nil {
			areRead = false
			at.Problem("%v", err)
		}
	}
	for i, name := range given.Files {
		objects, err := load(r.objects, beside(path, name), readObjects)
		add(objects, err, at.Child("files").Index(i))
	}
	for i, inline := range given.Objects {
		add(inline.objects, refuseUnread(inline.objects, policy), at.Child("objects").Index(i))
	}
	return all, areRead
}

// refuseUnread finds a slip in a kind or an apiVersion.
func refuseUnread(objects []object, policy *gates.Policy) error {
	for _, o := range objects {
		kind := o.GroupVersionKind()
		isRead := func(gate gates.Gate) bool {
			selected, is := gate.Condition.(*gates.Objects)
			return is && selected.Resource.Includes(kind)
		}
		if o.typed == nil && !planResource.Includes(kind) && !slices.ContainsFunc(policy.Gates, isRead) {
			return fmt.Errorf("no gate reads the kind %s of %s", words.Quote(kind.Kind), words.Quote(o.GetAPIVersion()))
		}
	}
	return nil
}

func readObjects(path string) (all []object, _ error) {
	text, err := decode.ReadFile(path, maxObjectsSize)
	if err != nil {
		return nil, err
	}
	if len(text) > maxObjectsSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxObjectsSize>>20)
	}
	documents, err := manifest.Documents(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	for _, document := range documents {
		objects, err := objectsIn(document, false)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}
