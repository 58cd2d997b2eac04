package engine

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
)

// .golangci.yml keeps I/O and clocks out of these packages, but has no rule for a statement.
func TestDeterministicPackages_StartNoGoroutine(t *testing.T) {
	files := token.NewFileSet()
	for _, directory := range []string{"clock", "tomcast/order", "internal/codec", "internal/driver", "internal/protocol/*"} {
		paths, err := filepath.Glob(filepath.Join("../../..", directory, "*.go"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("found %d files in %s: %v", len(paths), directory, err)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			testutil.RequireNoError(t, err)
			for node := range ast.Preorder(file) {
				if _, isGo := node.(*ast.GoStmt); isGo {
					t.Errorf("%v: a go statement, which the simulator cannot schedule", files.Position(node.Pos()))
				}
			}
		}
	}
}
