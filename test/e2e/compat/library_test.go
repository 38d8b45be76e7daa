package compat_test

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
)

// library is a released package, and what its page shows of it.
type library struct {
	*doc.Package
	exampleFile *ast.File
	// names may be the package's own: they follow its name, or begin a span of code.
	names []string
	// words may be fields and methods.
	words []string
}

func readLibrary(dir, page string) library {
	name, positions := filepath.Base(dir), token.NewFileSet()
	parse := func(path string) *ast.File { return must(parser.ParseFile(positions, path, nil, parser.ParseComments)) }
	var files []*ast.File
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.go"))) {
		if !strings.HasSuffix(path, "_test.go") {
			files = append(files, parse(path))
		}
	}
	_, section, _ := strings.Cut(page, "\n## "+name+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	code := captures("`([^`]+)`", strings.ReplaceAll(section, "```", "`"))
	var names, words []string
	for _, span := range code {
		names = append(names, captures(`(?:^|\b`+name+`\.)([A-Z]\w*)`, span)...)
		words = append(words, captures(`\b([A-Z]\w*)`, span)...)
	}
	return library{
		Package:     must(doc.NewFromFiles(positions, files, module+"/"+name)),
		exampleFile: parse(filepath.Join(dir, "example_test.go")),
		names:       names,
		words:       words,
	}
}

func (l library) shows(name string) bool { return slices.Contains(l.names, name) }

// uses has a declaration for each name that the page shows, and for each field
// and method that it shows of such a type. They compile while those names exist.
func (l library) uses() []string {
	var uses []string
	use := func(format string, shown []string, names ...string) {
		for _, name := range names {
			if slices.Contains(shown, name) {
				uses = append(uses, fmt.Sprintf(format, l.Name, name))
			}
		}
	}
	functions, values := l.Funcs, slices.Concat(l.Consts, l.Vars)
	for _, kind := range l.Types {
		functions, values = slices.Concat(functions, kind.Funcs), slices.Concat(values, kind.Consts, kind.Vars)
		if l.shows(kind.Name) {
			use("var _ %s.%s", l.names, kind.Name)
			use("func _() { var v %s."+kind.Name+"; _ = v.%s }", l.words, members(kind)...)
		}
	}
	for _, function := range functions {
		use("var _ = %s.%s", l.names, function.Name)
	}
	for _, value := range values {
		use("var _ = %s.%s", l.names, value.Names...)
	}
	return uses
}

func members(kind *doc.Type) []string {
	var names []string
	for _, method := range kind.Methods {
		names = append(names, method.Name)
	}
	ast.Inspect(kind.Decl, func(node ast.Node) bool {
		field, isField := node.(*ast.Field)
		if isField {
			for _, name := range field.Names {
				names = append(names, name.Name)
			}
		}
		return !isField
	})
	return names
}

// examples are those that make a program by themselves, and take from the package only what the page shows.
func (l library) examples() []*doc.Example {
	return slices.DeleteFunc(doc.Examples(l.exampleFile), func(example *doc.Example) bool {
		if example.Play == nil {
			return true
		}
		for node := range ast.Preorder(example.Play) {
			if selector, ok := node.(*ast.SelectorExpr); ok && fmt.Sprint(selector.X) == l.Name && !l.shows(selector.Sel.Name) {
				return true
			}
		}
		return false
	})
}
