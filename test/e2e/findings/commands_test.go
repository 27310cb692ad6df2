package findings

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"unmoor.io/unmoor/test/lab"
)

// notOnTheLab has the commands that need a program which the lab lacks.
var notOnTheLab = []string{"kubectl cnpg", "kubectl rook-ceph", "kubectl get nodepools.karpenter.sh", "kubectl edit nodepools.karpenter.sh"}

var followed struct {
	sync.Mutex
	commands []string
}

// follow runs a command that Unmoor has printed. --yes stands for the answer at a terminal.
func follow(t *testing.T, command string) string {
	t.Helper()
	followed.Lock()
	followed.commands = append(followed.commands, command)
	followed.Unlock()
	if strings.HasPrefix(command, "unmoor ") {
		command += " --yes"
	}
	return string(run(t, command))
}

// checkEveryCommandWasRun reads the source of explain and of the decisions behind it. For each kubectl or unmoor
// command that they build, one that was followed must have the same constant words.
func checkEveryCommandWasRun(t *testing.T) {
	files, found := token.NewFileSet(), 0
	for packages, i := []string{"internal/cli/explain"}, 0; i < len(packages); i++ {
		folder := filepath.Join("../../..", packages[i])
		entries, err := os.ReadDir(folder)
		lab.Must(t, err)
		for _, entry := range entries {
			// check.go is another command, whose advice is for a loss that has not happened.
			if !strings.HasSuffix(entry.Name(), ".go") || strings.HasSuffix(entry.Name(), "_test.go") || i == 0 && entry.Name() == "check.go" {
				continue
			}
			file, err := parser.ParseFile(files, filepath.Join(folder, entry.Name()), nil, parser.SkipObjectResolution)
			lab.Must(t, err)
			for _, imported := range file.Imports {
				if name, ours := strings.CutPrefix(strings.Trim(imported.Path.Value, `"`), "unmoor.io/unmoor/"); ours && !slices.Contains(packages, name) {
					packages = append(packages, name)
				}
			}
			for node := range ast.Preorder(file) {
				if words := commandWords(node); len(words) > 0 && (words[0] == "kubectl" || words[0] == "unmoor") {
					if found++; !covered(words) {
						t.Errorf("%s: no test runs %q. Stage its finding in outages or repairs", files.Position(node.Pos()), words)
					}
				}
			}
		}
	}
	if found < 20 {
		t.Errorf("found only %d commands in the source", found)
	}
}

// commandWords returns the string constants in a call of terminal.Command, but for formats.
func commandWords(node ast.Node) (words []string) {
	if !calls(node, "terminal") || node.(*ast.CallExpr).Fun.(*ast.SelectorExpr).Sel.Name != "Command" {
		return nil
	}
	ast.Inspect(node, func(inner ast.Node) bool {
		if literal, ok := inner.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			word, _ := strconv.Unquote(literal.Value)
			words = append(words, word)
		}
		return !calls(inner, "fmt")
	})
	return words
}

func calls(node ast.Node, pkg string) bool {
	if call, ok := node.(*ast.CallExpr); ok {
		if function, ok := call.Fun.(*ast.SelectorExpr); ok {
			name, ok := function.X.(*ast.Ident)
			return ok && name.Name == pkg
		}
	}
	return false
}

func covered(words []string) bool {
	return slices.ContainsFunc(notOnTheLab, func(start string) bool { return strings.HasPrefix(strings.Join(words, " "), start) }) ||
		slices.ContainsFunc(followed.commands, func(rest string) (found bool) {
			for _, word := range words {
				if _, rest, found = strings.Cut(rest, word); !found {
					break
				}
			}
			return found
		})
}
