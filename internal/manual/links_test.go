package manual

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestLinksBetweenPagesLeadSomewhere(t *testing.T) {
	pages := files(t, `\.md$`)
	link := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`)
	for name, text := range pages {
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := name, m[2]
			if m[1] != "" {
				target = path.Join(path.Dir(name), m[1])
			}
			if _, err := os.Stat(filepath.Join(Root(t), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, target)
			} else if anchor != "" && !anchors(pages[target])[anchor] {
				t.Errorf("%s links to %s#%s, which has no such heading", name, target, anchor)
			}
		}
	}
}

func anchors(page string) map[string]bool {
	found, punctuation := map[string]bool{}, regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		found[strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")] = true
	}
	return found
}
