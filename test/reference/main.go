// Command reference rewrites the generated parts of docs/reference.md. Run it from the repository's root.
//
// A part lies between <!-- generate: KIND ARGUMENTS --> and <!-- end -->.
package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
)

const page = "docs/reference.md"

var part = regexp.MustCompile(`(?s)(<!-- generate: (\w+)([^>]*)-->\n).*?<!-- end -->`)

func main() {
	code := readSource(".")
	text := part.ReplaceAllStringFunc(string(must(os.ReadFile(page))), func(old string) string {
		match := part.FindStringSubmatch(old)
		generate, known := map[string]func() string{
			"flags": flags, "alerts": alerts, "metrics": code.metrics, "drivers": code.drivers,
			"reasons": func() string { return code.reasonTable(strings.Fields(match[3])) },
		}[match[2]]
		if !known {
			log.Fatalf("%s asks for %q, which is not generated", page, match[2])
		}
		return match[1] + "\n" + strings.TrimSpace(generate()) + "\n\n<!-- end -->"
	})
	if err := os.WriteFile(page, []byte(text), 0o644); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func header(titles ...string) string {
	return row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return fmt.Sprintf("| %s |\n", strings.Join(cells, " | "))
}

func quoted(words ...string) string {
	if strings.Join(words, "") == "" {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

var literal = regexp.MustCompile(`\B--[a-z][\w=-]*|\bunmoor\.io/[\w=-]+`)

// prose makes a table cell of a comment or a help text.
func prose(text string) string {
	text = strings.TrimSuffix(strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "")), " "), ".")
	return literal.ReplaceAllString(text, "`$0`")
}
