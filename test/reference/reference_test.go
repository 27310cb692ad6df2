package main

import (
	"go/ast"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

func read(path string) string { return string(must(os.ReadFile(filepath.Join(root, path)))) }

// chapter returns what the reference has under a heading.
func chapter(heading string) string {
	_, text, _ := strings.Cut(read(page), "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	return text
}

func TestEveryReasonLeadsToTheManual(t *testing.T) {
	code, used := readSource(root), map[string]string{}
	for _, reason := range code.reasons() {
		used[reason.name] = reason.path
	}
	for path, file := range code.files {
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.CallExpr:
				if name := types.ExprString(node.Fun); len(node.Args) == 3 && (strings.HasSuffix(name, ".Normal") || strings.HasSuffix(name, ".Warning")) {
					used[code.text(file.Name.Name, node.Args[1])] = path
				}
			case *ast.CompositeLit:
				if node.Type == nil || !strings.HasPrefix(types.ExprString(node.Type), "corev1.") {
					used[code.text(file.Name.Name, fields(node)["Reason"])] = path
				}
			}
			return true
		})
	}
	delete(used, "")
	if len(used) < 100 {
		t.Fatalf("found only %d reasons in the code", len(used))
	}
	for section := range strings.SplitSeq(chapter("Reasons"), "\n### ") {
		for reason := range used {
			if strings.Contains(section, quoted(reason)) && strings.Contains(section, ".md#") {
				delete(used, reason)
			}
		}
	}
	for reason, path := range used {
		t.Errorf("%s, of %s, is in no section of Reasons that links to the manual. Give its constant a comment, and run `make generate`", reason, path)
	}
}

func TestEveryAnnotationIsListed(t *testing.T) {
	code, listed := readSource(root), chapter("Annotations")
	for name, value := range code.values {
		pkg, _, _ := strings.Cut(name, ".")
		if key := code.text(pkg, value); regexp.MustCompile(`^unmoor\.io/[a-z-]+$`).MatchString(key) &&
			!strings.Contains(listed, quoted(key)) && !strings.Contains(listed, quoted(strings.TrimPrefix(key, "unmoor.io/"))) {
			t.Errorf("Annotations lacks %s (%s)", key, name)
		}
	}
}

func TestEveryJSONFieldIsListed(t *testing.T) {
	listed, found := chapter("JSON"), 0
	for _, path := range readSource(root).paths() {
		if !strings.HasPrefix(path, "internal/cli/") {
			continue
		}
		for _, tag := range regexp.MustCompile(`json:"(\w+)`).FindAllStringSubmatch(read(path), -1) {
			if found++; !strings.Contains(listed, quoted(tag[1])) {
				t.Errorf("JSON lacks %s, of %s", tag[1], path)
			}
		}
	}
	if found == 0 {
		t.Error("found no JSON field in the code")
	}
}
