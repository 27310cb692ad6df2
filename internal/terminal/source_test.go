package terminal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const programs = `kubectl|helm|aws|az|gcloud|eksctl|kops|velero|unmoor`

var (
	// begun matches a program's name where its first argument follows, or is yet to be added.
	begun = regexp.MustCompile(`(^|[^\w./=-])(` + programs + `) ([a-z%-]|$)`)
	// fixed matches a whole command that has no variable part, and the prose that looks like a command.
	fixed = regexp.MustCompile("`(" + programs + ") [^`%]*`|aws or azure|eksctl node group|^unmoor %s ")
	// alone leaves out the names that also name a cloud or a component.
	alone = regexp.MustCompile(`^(kubectl|helm|az|gcloud|eksctl|kops)$`)
)

// handMade returns where a file builds a command without Command.
func handMade(file *ast.File) (found []token.Pos) {
	ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
		switch node := node.(type) {
		case *ast.KeyValueExpr:
			// A cobra command's help is constant.
			_, constant := node.Value.(*ast.BasicLit)
			key := name(node.Key)
			return !constant || key != "Example" && key != "CommandDisplayNameAnnotation"
		case *ast.BinaryExpr:
			// Command(...) + " --flag " + name
			if left, chained := node.X.(*ast.BinaryExpr); chained && isCommand(left.X) && isData(node.Y) {
				if glue := text(left.Y); glue == " " || strings.HasPrefix(glue, " -") {
					found = append(found, node.Pos())
				}
			}
		case *ast.BasicLit:
			isWord := slices.ContainsFunc(stack, func(outer ast.Node) bool { return isCommand(outer) })
			if _, listed := stack[len(stack)-1].(*ast.CompositeLit); listed {
				isWord = isWord || callsCommand(stack[1])
			}
			if value := text(node); begun.MatchString(fixed.ReplaceAllString(value, "")) || alone.MatchString(value) && !isWord {
				found = append(found, node.Pos())
			}
		}
		return true
	})
	return found
}

func text(node ast.Expr) (value string) {
	if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
		value, _ = strconv.Unquote(literal.Value)
	}
	return value
}

func name(node ast.Expr) string {
	switch node := node.(type) {
	case *ast.Ident:
		return node.Name
	case *ast.SelectorExpr:
		return node.Sel.Name
	}
	return ""
}

func isData(node ast.Expr) bool { return name(node) != "" }

func isCommand(node ast.Node) bool {
	call, ok := node.(*ast.CallExpr)
	if !ok {
		return false
	}
	function, ok := call.Fun.(*ast.SelectorExpr)
	return ok && name(function.X) == "terminal" && function.Sel.Name == "Command"
}

func callsCommand(declaration ast.Node) bool {
	return slices.ContainsFunc(slices.Collect(ast.Preorder(declaration)), isCommand)
}

func TestEveryPrintedCommandIsBuiltByCommand(t *testing.T) {
	files, checked := token.NewFileSet(), 0
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "../../test" || path == "../../tools" || entry.Name() == ".git"):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		checked++
		for _, at := range handMade(file) {
			t.Errorf("%s: build this command with terminal.Command, or put it whole between backticks", files.Position(at))
		}
		return nil
	})
	if err != nil || checked < 100 {
		t.Fatalf("read %d files: %v", checked, err)
	}
}

func TestHandMadeCommandsAreFound(t *testing.T) {
	for expression, want := range map[string]bool{
		`fmt.Sprintf("kubectl cnpg destroy %s", owner)`:                    true,
		`"To go back: unmoor restore " + volume`:                           true,
		"\"Run `helm rollback \" + release + \"`.\"":                       true,
		"fmt.Sprintf(\"Run `az aks show --name %s`.\", name)":              true,
		`"aws " + arguments`:                                               true,
		`strings.Join([]string{"gcloud", verb}, " ")`:                      true,
		`terminal.Command("eksctl", "get") + " --cluster " + pool.Cluster`: true,
		`terminal.Command("kubectl", "delete", "pv", name) + " does it."`:  false,
		`terminal.Command(append([]string{"kubectl"}, words...)...)`:       false,
		"\"`unmoor restore` lists those\"":                                 false,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; var _ = "+expression, 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(handMade(file)) > 0; got != want {
			t.Errorf("%s: found: %t, want %t", expression, got, want)
		}
	}
}
