package kured

import (
	"regexp"
	"slices"
	"strings"
)

// environment holds a container's variables as its process gets them.
type environment struct {
	values map[string]expansion
	// incomplete is set when envFrom may define further variables.
	incomplete bool
	// substituted is set when a ${NAME} stands for a value from elsewhere.
	substituted bool
}

// expansion is a value after the kubelet has replaced each $(NAME) in it.
type expansion struct {
	text string
	// external is set when a part comes from outside the DaemonSet.
	external bool
	// undefined is set when a $(NAME) stayed as it is, for want of such a variable.
	undefined bool
}

func (e expansion) isKnown() bool { return !e.external && !e.undefined }

// readEnvironment lets a variable refer only to earlier ones, and the last of one name win.
func readEnvironment(c *container) environment {
	env := environment{values: map[string]expansion{}, incomplete: len(c.EnvFrom) > 0, substituted: c.substituted}
	for _, v := range c.Env {
		value := env.expand(v.Value)
		value.external = value.external || v.ValueFrom != nil
		env.values[v.Name] = value
	}
	return env
}

// maxExpansion keeps a small manifest from growing without bound.
const maxExpansion = 1024

var reference = regexp.MustCompile(`\$\$|\$\([\w.-]+\)`)

// hasPlaceholder finds Flux's ${NAME}, but not the $${NAME} that escapes it.
func hasPlaceholder(text string) bool {
	return strings.Contains(strings.ReplaceAll(text, "$$", ""), "${")
}

func (env environment) expand(text string) expansion {
	result := expansion{external: env.substituted && hasPlaceholder(text)}
	result.text = reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, defined := env.values[match[len("$("):len(match)-len(")")]]
		switch {
		case value.external, len(value.text) >= maxExpansion, !defined && env.incomplete:
			result.external = true
		case !defined:
			result.undefined = true
		default:
			result.undefined = result.undefined || value.undefined
			return value.text
		}
		return match
	})
	return result
}

func (env environment) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, defined := env.values[name]
		return defined
	})
}
