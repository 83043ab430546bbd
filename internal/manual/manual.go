// Package manual lets tests hold the tables under docs/ equal to the code.
// With UPDATE_DOCS=1 in the environment, it rewrites the tables instead.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Root returns the root of the repository.
func Root(t *testing.T) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("no go.mod above the working directory: %v", err)
	return ""
}

// Page returns a file under docs/.
func Page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Code marks text as code, unless it is empty.
func Code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

// CheckTable compares the page's table that has this header with the rows.
func CheckTable(t *testing.T, name string, header []string, rows [][]string) {
	t.Helper()
	head := line(header) + strings.Repeat("|---", len(header)) + "|\n"
	page := Page(t, name)
	got := regexp.MustCompile(regexp.QuoteMeta(head) + `(\|.*\n)*`).FindString(page)
	if got == "" {
		t.Fatalf("docs/%s has no table that starts with\n%s", name, head)
	}
	var want strings.Builder
	want.WriteString(head)
	for _, row := range rows {
		want.WriteString(line(row))
	}
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(filepath.Join(Root(t), "docs", name), []byte(strings.Replace(page, got, want.String(), 1)), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want.String(), got); diff != "" {
		t.Errorf("docs/%s is out of date; run this test with UPDATE_DOCS=1 (-code +page):\n%s", name, diff)
	}
}

func line(cells []string) string {
	var out strings.Builder
	for _, cell := range cells {
		out.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	return out.String() + "|\n"
}
