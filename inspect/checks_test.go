package inspect_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/warmscaler/warmscaler/internal/manual"
)

func TestTheManualListsTheChecks(t *testing.T) {
	source, err := os.ReadFile("checks.go")
	if err != nil {
		t.Fatal(err)
	}
	var rows [][]string
	for _, m := range regexp.MustCompile(`Check = "(.+?)" +// ([^\r\n]+)`).FindAllStringSubmatch(string(source), -1) {
		rows = append(rows, []string{manual.Code(m[1]), m[2]})
	}
	manual.CheckTable(t, "troubleshooting.md", []string{"Check", "Finds"}, rows)
}
