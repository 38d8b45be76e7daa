package gates

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/gates/internal/decode"
)

const schemaFile = "../docs/policy.schema.json"

var update = flag.Bool("update", false, "rewrite "+schemaFile)

type schema map[string]any

func ofType(names ...string) schema { return schema{"type": names} }

func oneOrList(item schema) schema {
	return schema{"anyOf": []schema{{"type": "array", "items": item}, item}}
}

// schemaWriter derives the schema from what the reader reads: the Go types,
// with their comments as descriptions.
type schemaWriter struct {
	comments    map[string]string
	definitions map[string]schema
}

func (w *schemaWriter) of(t reflect.Type) schema {
	switch value := reflect.Zero(t).Interface().(type) {
	case Duration:
		return schema{"type": "string", "pattern": `^\s*(0|[0-9.]+\s*[A-Za-zµ].*)$`, "examples": []string{"10m", "24h", "1d"}}
	case Amount:
		return schema{"type": []string{"integer", "string"}, "minimum": 0, "pattern": `^[0-9]+\s*%?$`}
	case TimeOfDay:
		return schema{"type": []string{"string", "integer"}, "examples": []string{"02:00", "2am"}}
	case Days:
		return oneOrList(schema{"type": []string{"string", "integer"}, "examples": append(value.names(), "mon-fri")})
	case Selector:
		return schema{"type": []string{"string", "object"}, "examples": []string{"app=web,tier!=test"}}
	case Zone, Matchers, time.Time:
		return ofType("string")
	case Gate:
		return w.gate()
	case AlertMatch:
		return schema{"anyOf": []schema{ofType("string"), w.reference(t)}}
	}
	if t.Kind() == reflect.Pointer {
		return w.of(t.Elem())
	}
	if choices, ok := reflect.Zero(t).Interface().(enum); ok {
		return schema{"enum": choices.choices()}
	}
	switch t.Kind() {
	case reflect.Struct:
		return w.reference(t)
	case reflect.Slice:
		return oneOrList(w.of(t.Elem()))
	case reflect.Map:
		return schema{"type": "object", "additionalProperties": w.of(t.Elem())}
	case reflect.Bool:
		return ofType("boolean")
	default:
		return ofType("string", "number", "boolean")
	}
}

func (w *schemaWriter) reference(t reflect.Type) schema {
	w.definitions[t.Name()] = w.object(t)
	return schema{"$ref": "#/definitions/" + t.Name()}
}

func (w *schemaWriter) gate() schema {
	properties := schema{"name": w.property(reflect.TypeFor[string](), w.comments["Gate.Name"], "Name", "name")}
	for _, kind := range kinds {
		name := kind.settings.Elem().Name()
		properties[string(kind.name)] = w.property(kind.settings, strings.SplitAfter(w.comments[name], ". ")[0], name, string(kind.name))
	}
	w.definitions["Gate"] = schema{"type": "object", "properties": properties, "additionalProperties": false, "required": []string{"name"}}
	return schema{"$ref": "#/definitions/Gate"}
}

func (w *schemaWriter) property(t reflect.Type, comment, goName, name string) schema {
	property := w.of(t)
	if property["$ref"] != nil {
		property = schema{"allOf": []schema{property}}
	}
	property["description"] = strings.TrimSpace(strings.Replace(comment, goName, name, 1))
	return property
}

func (w *schemaWriter) object(t reflect.Type) schema {
	properties, required := schema{}, []string{}
	names, fields := decode.FieldsOf(t)
	for i, name := range names {
		owner := t
		if len(fields[i].Index) > 1 {
			owner = t.Field(fields[i].Index[0]).Type
		}
		property := w.property(fields[i].Type, w.comments[owner.Name()+"."+fields[i].Name], fields[i].Name, name)
		if properties[name] = property; !strings.Contains(fields[i].Tag.Get("json"), ",omit") {
			required = append(required, name)
		}
	}
	object := schema{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		object["required"] = required
	} else {
		object["type"] = []string{"object", "null"}
	}
	return object
}

func fieldComments(t *testing.T) map[string]string {
	t.Helper()
	comments := map[string]string{}
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		file, err := parser.ParseFile(gotoken.NewFileSet(), name, nil, parser.ParseComments)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		var owner string
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				owner = spec.Name.Name
			}
			if declaration, ok := node.(*ast.GenDecl); ok && declaration.Tok == gotoken.TYPE && declaration.Doc != nil {
				text := strings.Fields(declaration.Doc.Text())
				comments[text[0]] = strings.Join(text, " ")
			}
			if f, ok := node.(*ast.Field); ok && f.Doc != nil && len(f.Names) > 0 {
				comments[owner+"."+f.Names[0].Name] = strings.Join(strings.Fields(f.Doc.Text()), " ")
			}
		}
	}
	return comments
}

func TestTheSchemaFollowsTheReader(t *testing.T) {
	g, w := NewWithT(t), &schemaWriter{comments: fieldComments(t), definitions: map[string]schema{}}
	root := w.object(reflect.TypeFor[Policy]())
	root["$schema"], root["title"], root["type"] = "http://json-schema.org/draft-07/schema#", "nodegate policy", "object"
	root["definitions"], root["patternProperties"] = w.definitions, schema{"^x-": true}
	want, err := json.MarshalIndent(root, "", "  ")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(want)).NotTo(ContainSubstring(`"description": ""`), "a field of the policy has no comment")
	// Lists of words are easier to read on one line.
	want = regexp.MustCompile(`\[(\s+"[^"]*",?)+\s+\]`).ReplaceAllFunc(append(want, '\n'), func(list []byte) []byte {
		return []byte("[" + strings.Join(strings.Fields(string(list[1:len(list)-1])), " ") + "]")
	})
	if *update {
		g.Expect(os.WriteFile(schemaFile, want, 0o600)).To(Succeed())
	}
	got, err := os.ReadFile(schemaFile)
	g.Expect(bytes.Equal(got, want), err).To(BeTrue(), "the schema is out of date; run: go test ./gates -run Schema -update")
}

func TestTheSchemaAcceptsTheExamplesAndRefusesSlips(t *testing.T) {
	g := NewWithT(t)
	compiled, err := jsonschema.NewCompiler().Compile(schemaFile)
	g.Expect(err).NotTo(HaveOccurred())
	check := func(text []byte) error {
		var document any
		g.Expect(yaml.Unmarshal(text, &document)).To(Succeed())
		return compiled.Validate(document)
	}
	for _, text := range examplePolicies(t) {
		g.Expect(check(text)).To(Succeed())
		g.Expect(check([]byte(canonical(t, mustParse(t, string(text)))))).To(Succeed())
	}
	for right, wrong := range map[string]string{"timeZone": "timezone", "24h": "24", "enforce": "deny", "name: all,": ""} {
		g.Expect(check([]byte(strings.Replace(cleanPolicy, right, wrong, 1)))).NotTo(Succeed(), wrong)
	}
}

func TestTheManualNamesEveryFieldAndItsExamplesAreValid(t *testing.T) {
	g, w := NewWithT(t), &schemaWriter{definitions: map[string]schema{}}
	manual, err := os.ReadFile("../docs/policy.md")
	g.Expect(err).NotTo(HaveOccurred())
	w.reference(reflect.TypeFor[Policy]())
	for _, definition := range w.definitions {
		properties, _ := definition["properties"].(schema)
		g.Expect(properties).NotTo(BeEmpty())
		for name := range properties {
			g.Expect(regexp.MustCompile("`"+name+"`|\\b"+name+":").Match(manual)).To(BeTrue(), "the manual lacks "+name)
		}
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	g.Expect(examples).NotTo(BeEmpty())
	for _, example := range examples {
		mustParse(t, string(example[1]))
	}
}
