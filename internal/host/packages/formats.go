package packages

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	oneLineEntry = regexp.MustCompile(`^\s*deb(?:-src)?\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+([^\s#]+)`)
	// The words that mean false to apt or to dnf.
	disabledWords = []string{"no", "false", "0", "off", "disable", "without"}
)

// parseOneLine reads apt's *.list format.
func parseOneLine(text string) []entry {
	var entries []entry
	for line := range strings.Lines(text) {
		next := entry{text: line}
		if match := oneLineEntry.FindStringSubmatch(line); match != nil {
			next.addresses = match[2:]
			for option := range strings.FieldsSeq(match[1]) {
				if keys, ok := strings.CutPrefix(option, "signed-by="); ok {
					next.keys = words(keys)
				}
			}
		}
		entries = append(entries, next)
	}
	return entries
}

// parseDeb822 reads apt's *.sources format, in which a blank line ends an entry.
func parseDeb822(text string) []entry {
	var entries []entry
	for _, paragraph := range split(text, func(previous, _ string) bool { return strings.Trim(previous, "\r\n") == "" }) {
		fields := parseFields(paragraph, ":")
		keys := slices.DeleteFunc(fields["signed-by"], func(word string) bool { return !isKeyFile(word) })
		entries = append(entries, enabledEntry(paragraph, fields, slices.Concat(fields["uris"], fields["suites"]), keys))
	}
	return entries
}

// isKeyFile tells a path from a line of an embedded key, which can start with a slash too.
func isKeyFile(word string) bool { return strings.HasPrefix(word, "/") && strings.Contains(word, ".") }

// parseRepo reads dnf's *.repo format, in which a [name] starts an entry.
func parseRepo(text string) []entry {
	var entries []entry
	for _, section := range split(text, func(_, line string) bool { return strings.HasPrefix(line, "[") }) {
		fields := parseFields(section, "=")
		addresses := slices.Concat(fields["baseurl"], fields["mirrorlist"], fields["metalink"])
		entries = append(entries, enabledEntry(section, fields, addresses, fields["gpgkey"]))
	}
	return entries
}

func enabledEntry(text string, fields map[string][]string, addresses, keys []string) entry {
	if enabled := fields["enabled"]; len(enabled) > 0 && slices.Contains(disabledWords, strings.ToLower(enabled[0])) {
		return entry{text: text}
	}
	return entry{text: text, addresses: addresses, keys: keys}
}

// split cuts text before each line that starts a part.
func split(text string, starts func(previous, line string) bool) []string {
	var parts []string
	var previous string
	for line := range strings.Lines(text) {
		if len(parts) == 0 || starts(previous, line) {
			parts = append(parts, "")
		}
		parts[len(parts)-1] += line
		previous = line
	}
	return parts
}

// parseFields gives the words of each "name<separator>value" line, and of the
// indented lines that continue it, by lower-case name.
func parseFields(text, separator string) map[string][]string {
	fields := map[string][]string{}
	var name string
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' {
			continue
		}
		if line[0] != ' ' && line[0] != '\t' {
			name, line, _ = strings.Cut(line, separator)
			name = strings.ToLower(strings.TrimSpace(name))
		}
		fields[name] = append(fields[name], words(line)...)
	}
	return fields
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == ',' })
}
