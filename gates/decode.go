package gates

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// The policy's Go types are its grammar: this file fills them from YAML by
// their json tags. A YAML library would stop at the first fault, lose the
// field's path, and guess types for text such as 02:00, 010 or no.

// nodeReader is a type that can be written in more than one shape.
type nodeReader interface {
	readNode(node *yaml.Node, at field)
}

// read fills what target points to, and reports all that does not fit.
func (f field) read(node *yaml.Node, target any) {
	if !f.isWritten() {
		f = f.locate(node)
	}
	node = resolve(node)
	value := reflect.ValueOf(target).Elem()
	switch target := target.(type) {
	case nodeReader:
		target.readNode(node, f)
	case *time.Time:
		f.readText(node, func(text []byte) (err error) {
			*target, err = parseInstant(string(text))
			return err
		})
	case encoding.TextUnmarshaler:
		f.readText(node, target.UnmarshalText)
	default:
		f.readByKind(node, value)
	}
}

func (f field) locate(node *yaml.Node) field {
	f.line = f.report.firstLine + node.Line
	f.report.lines[f.path] = f.line
	return f
}

func (f field) readByKind(node *yaml.Node, value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		f.read(node, value.Interface())
	case reflect.Struct:
		f.readStruct(node, value)
	case reflect.Slice:
		f.readList(node, value)
	case reflect.Map:
		f.readMap(node, value)
	default:
		f.readText(node, func(text []byte) error { return setScalar(value, string(text)) })
	}
}

func (f field) readText(node *yaml.Node, set func(text []byte) error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		f.unreadable("must be a single value, not %s", describeNode(node))
	case isNull(node):
		f.unreadable("has no value")
	case strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!"):
		f.unreadable("YAML reads %s as a tag; put the value in quotes", quote(node.Tag))
	default:
		if err := set([]byte(strings.TrimSpace(node.Value))); err != nil {
			f.unreadable("%v", err)
		}
	}
}

func setScalar(value reflect.Value, text string) error {
	if value.Kind() == reflect.Bool {
		truth := slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(text))
		if !truth && !slices.Contains([]string{"false", "no", "off"}, strings.ToLower(text)) {
			return fmt.Errorf("%s is neither true nor false", quote(text))
		}
		value.SetBool(truth)
		return nil
	}
	var err error
	if choices, ok := value.Interface().(enum); ok {
		text, err = choose(text, choices.choices())
	}
	value.SetString(text)
	return err
}

// readList takes a lone item for a list of one.
func (f field) readList(node *yaml.Node, list reflect.Value) {
	items := node.Content
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		items, f.report.bare[f.path] = []*yaml.Node{node}, true
	}
	list.Set(reflect.MakeSlice(list.Type(), len(items), len(items)))
	for i, item := range items {
		f.index(i).read(item, list.Index(i).Addr().Interface())
	}
}

func (f field) readMap(node *yaml.Node, target reflect.Value) {
	target.Set(reflect.MakeMap(target.Type()))
	for _, e := range f.distinctEntries(node) {
		item := reflect.New(target.Type().Elem())
		f.child(e.key.Value).read(e.value, item.Interface())
		if item.Elem().Kind() == reflect.String {
			item.Elem().SetString(e.value.Value) // Another tool's text, so not even trimmed.
		}
		target.SetMapIndex(reflect.ValueOf(e.key.Value), item.Elem())
	}
}

func (f field) readStruct(node *yaml.Node, target reflect.Value) {
	names, fields := fieldsOf(target.Type())
	for _, e := range f.distinctEntries(node) {
		name := e.key.Value
		if f.path == "" && strings.HasPrefix(name, "x-") {
			continue // A place for anchors.
		}
		if !slices.Contains(names, name) {
			// Reading on as the likely field finds the faults within it too.
			if name = f.unknownField(e, names); name == "" || valueAt(node, name) != nil {
				continue
			}
		}
		f.child(name).locate(e.key).read(e.value, target.FieldByIndex(fields[slices.Index(names, name)].Index).Addr().Interface())
	}
}

// otherWords are what other tools call our fields.
var otherWords = map[string]string{
	"start": "from", "startTime": "from", "end": "to", "endTime": "to", "tz": "timeZone", "zone": "timeZone",
	"expr": "query", "expression": "query", "labelSelector": "selector", "nodeSelector": "nodes", "selector": "nodes",
	"for": "duration", "expires": "until", "token": "bearerToken", "name": "secret",
}

func (f field) unknownField(e entry, names []string) (likely string) {
	name := e.key.Value
	at := f.child(name).locate(e.key)
	if other := otherWords[name]; slices.Contains(names, other) {
		name = other
	}
	if strings.ContainsRune(name, '\u00a0') {
		at.problem("unknown field; replace the non-breaking space with a plain one")
		return ""
	}
	if isNull(e.value) && strings.ContainsAny(name, "=:") {
		at.problem("unknown field; put a space after each colon, and quotes around a value that has a comma")
		return ""
	}
	at.problem("unknown field%s", hint(name, names))
	return likelyWord(name, names)
}

// distinctEntries lists a mapping's entries. Nothing at all counts as a mapping
// with none, so that "nodesReady:" alone asks for the defaults.
func (f field) distinctEntries(node *yaml.Node) []entry {
	if node.Kind != yaml.MappingNode {
		if !isNull(node) {
			f.unreadable("must be fields (name: value), not %s", describeNode(node))
		}
		return nil
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(entriesOf(node), func(e entry) bool {
		repeated := seen[e.key.Value]
		if repeated {
			f.child(e.key.Value).locate(e.key).problem("is given twice")
		}
		seen[e.key.Value] = true
		return repeated
	})
}

func fieldsOf(structType reflect.Type) (names []string, fields []reflect.StructField) {
	for _, structField := range reflect.VisibleFields(structType) {
		if name, _, _ := strings.Cut(structField.Tag.Get("json"), ","); name != "" {
			names, fields = append(names, name), append(fields, structField)
		}
	}
	return names, fields
}
