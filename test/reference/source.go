package main

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// source is the product's Go code, without tests.
type source struct {
	// files are by path.
	files map[string]*ast.File
	// values has each constant's expression, by PACKAGE.NAME.
	values map[string]ast.Expr
}

func readSource(root string) source {
	s := source{files: map[string]*ast.File{}, values: map[string]ast.Expr{}}
	must(0, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (path == "test" || path != "." && path[0] == '.') {
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			s.files[path], err = parser.ParseFile(token.NewFileSet(), filepath.Join(root, path), nil, parser.ParseComments)
		}
		return err
	}))
	s.eachConstant(func(path string, _ *ast.GenDecl, spec *ast.ValueSpec) {
		s.values[s.files[path].Name.Name+"."+spec.Names[0].Name] = spec.Values[0]
	})
	return s
}

func (s source) paths() []string { return slices.Sorted(maps.Keys(s.files)) }

func (s source) eachConstant(visit func(path string, block *ast.GenDecl, spec *ast.ValueSpec)) {
	for _, path := range s.paths() {
		for _, declaration := range s.files[path].Decls {
			if block, ok := declaration.(*ast.GenDecl); ok && block.Tok == token.CONST {
				for _, spec := range block.Specs {
					if spec := spec.(*ast.ValueSpec); spec.Values != nil {
						visit(path, block, spec)
					}
				}
			}
		}
	}
}

// text evaluates a string that is made of literals and constants. It returns "" for anything else.
func (s source) text(pkg string, expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value)
		return text
	case *ast.BinaryExpr:
		return s.text(pkg, e.X) + s.text(pkg, e.Y)
	case *ast.Ident:
		return s.text(pkg, s.values[pkg+"."+e.Name])
	case *ast.SelectorExpr:
		return s.text(types.ExprString(e.X), e.Sel)
	}
	return ""
}

// fields returns the named fields of a struct's literal.
func fields(expression ast.Expr) map[string]ast.Expr {
	named := map[string]ast.Expr{}
	for _, element := range elements(expression) {
		if field, ok := element.(*ast.KeyValueExpr); ok {
			named[types.ExprString(field.Key)] = field.Value
		}
	}
	return named
}

func elements(expression ast.Expr) []ast.Expr {
	if literal, ok := expression.(*ast.CompositeLit); ok {
		return literal.Elts
	}
	return nil
}

// reason is a constant that is named as one, or whose block's comment says that it is one.
type reason struct{ path, group, name, meaning string }

var (
	reasonName  = regexp.MustCompile(`^([Rr]eason|[Ww]ait|[Hh]old|[Ee]vent)[A-Z]`)
	reasonBlock = regexp.MustCompile(`^(Why a pool|The steps\.|(The r|R)easons)`)
	camelCase   = regexp.MustCompile(`^[A-Z][a-z][A-Za-z]+$`)
)

func (s source) reasons() (reasons []reason) {
	s.eachConstant(func(path string, block *ast.GenDecl, spec *ast.ValueSpec) {
		name, value := spec.Names[0].Name, s.text(s.files[path].Name.Name, spec.Values[0])
		if !camelCase.MatchString(value) || !reasonName.MatchString(name) && !reasonBlock.MatchString(block.Doc.Text()) {
			return
		}
		found := reason{path: path, name: value, meaning: cmp.Or(spec.Comment.Text(), spec.Doc.Text())}
		if block.Lparen.IsValid() {
			found.group, _, _ = strings.Cut(prose(block.Doc.Text()), ". ")
		} else {
			found.meaning = cmp.Or(found.meaning, block.Doc.Text())
		}
		if rest, cut := strings.CutPrefix(found.meaning, name+" "); cut {
			rest = regexp.MustCompile(`^(means that|means|says that|is given for|is) `).ReplaceAllString(rest, "")
			found.meaning = strings.ToUpper(rest[:1]) + rest[1:]
		}
		reasons = append(reasons, found)
	})
	return reasons
}

// reasonTable lists the reasons that are described in the files whose paths begin so.
// A block's comment that begins "Reasons of" becomes a title.
func (s source) reasonTable(prefixes []string) string {
	table, group := header("Reason", "Meaning"), ""
	for _, prefix := range prefixes {
		for _, reason := range s.reasons() {
			if !strings.HasPrefix(reason.path, prefix) || reason.meaning == "" || strings.Contains(table, "| "+quoted(reason.name)+" |") {
				continue
			}
			if title, titled := strings.CutPrefix(reason.group, "Reasons of "); titled && title != group {
				table, group = table+row("**"+strings.ToUpper(title[:1])+title[1:]+"**", ""), title
			}
			table += row(quoted(reason.name), prose(reason.meaning))
		}
	}
	return table
}
