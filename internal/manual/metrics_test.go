package manual

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// files returns the repository's files whose path matches, by path.
func files(t *testing.T, pattern string) map[string]string {
	t.Helper()
	root, matches, found := os.DirFS(Root(t)), regexp.MustCompile(pattern).MatchString, map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && strings.HasPrefix(path.Base(name), ".") {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() || !matches(name) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		found[name] = string(text)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	return found
}

// metricsInCode returns each metric's labels and help. It reads the source,
// since a registry shows nothing of a vector that has no series yet.
func metricsInCode(t *testing.T) map[string][]string {
	t.Helper()
	metrics := map[string][]string{}
	for name, source := range files(t, `\.go$`) {
		if strings.HasSuffix(name, "_test.go") || !strings.Contains(source, "client_golang") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			// Every constructor takes the name, the help and the labels, in that order.
			if call, ok := node.(*ast.CallExpr); ok {
				if texts := literals(call.Args); len(texts) >= 2 && strings.HasPrefix(texts[0], "warmscaler_") {
					metrics[texts[0]] = []string{Code(strings.Join(texts[2:], "`, `")), texts[1]}
				}
			}
			return true
		})
	}
	return metrics
}

// literals returns the strings among the expressions, and in their composite literals.
func literals(expressions []ast.Expr) (texts []string) {
	for _, expression := range expressions {
		switch e := expression.(type) {
		case *ast.BasicLit:
			if text, err := strconv.Unquote(e.Value); err == nil {
				texts = append(texts, text)
			}
		case *ast.KeyValueExpr:
			texts = append(texts, literals([]ast.Expr{e.Value})...)
		case *ast.CompositeLit:
			texts = append(texts, literals(e.Elts)...)
		}
	}
	return texts
}

func TestTheManualListsTheMetrics(t *testing.T) {
	metrics := metricsInCode(t)
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		rows = append(rows, append([]string{Code(name)}, metrics[name]...))
	}
	CheckTable(t, "metrics.md", []string{"Metric", "Labels", "Meaning"}, rows)
}

func TestPagesAlertsAndTheDashboardNameOnlyRealMetrics(t *testing.T) {
	metrics := metricsInCode(t)
	mention := regexp.MustCompile(`\b(warmscaler_[a-z_]*?[a-z])(_bucket|_count|_sum)?\b`)
	for name, text := range files(t, `\.md$|^charts/`) {
		for _, m := range mention.FindAllStringSubmatch(text, -1) {
			if metrics[m[0]] == nil && metrics[m[1]] == nil {
				t.Errorf("%s names the metric %s, which does not exist", name, m[0])
			}
		}
	}
}
