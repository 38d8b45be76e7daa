package main

import (
	"fmt"
	"io"
	"os"
)

// writeValues shows the file itself: its comments are the reference, and a table would lose their examples.
func writeValues(page io.Writer) error {
	values, err := os.ReadFile("charts/nodegate/values.yaml")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(page, "# Chart values\n\nEvery value, with its default. The chart's schema refuses unknown ones.\n\n```yaml\n%s```\n", values)
	return err
}
