package prepull

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestChoose(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	known := []Image{
		{Name: "docker.io/library/redis:latest", Bytes: 10},
		{Name: "registry.example/huge:1", Bytes: 100},
		{Name: "registry.example/pinned" + digest, Bytes: 5},
	}
	for name, tc := range map[string]struct {
		asked          []string
		budget         int64
		named, learned []string
	}{
		"one that is too large does not keep out the next": {
			budget: 30, learned: []string{known[0].Name, known[2].Name},
		},
		"named images need no budget": {
			asked: []string{"registry.example/huge:1"}, named: []string{"registry.example/huge:1"},
		},
		"but they use it up": {
			asked: []string{"registry.example/huge:1"}, budget: 215,
			named: []string{"registry.example/huge:1"}, learned: []string{known[2].Name},
		},
		"each image once, however it is spelt": {
			asked: []string{"redis", "library/redis:latest", "docker.io/redis", "registry.example/pinned:7" + digest}, budget: 1000,
			named: []string{"redis", "registry.example/pinned:7" + digest}, learned: []string{known[1].Name},
		},
		"a bad name is left for the kubelet to report": {asked: []string{"No/Such"}, named: []string{"No/Such"}},
	} {
		t.Run(name, func(t *testing.T) {
			named, learned := Choose(tc.asked, known, tc.budget)
			if diff := cmp.Diff([][]string{tc.named, tc.learned}, [][]string{named, learned}); diff != "" {
				t.Errorf("named and learned (-want +got):\n%s", diff)
			}
		})
	}
}

func TestMerge(t *testing.T) {
	now := time.Date(2026, 3, 20, 12, 0, 0, 0, time.UTC)
	yesterday, lastMonth := now.AddDate(0, 0, -1), now.AddDate(0, -1, 0)
	known := []Image{{"app:1", 9, yesterday}, {"old:1", 9, lastMonth}}

	if diff := cmp.Diff(known, merge(known, nil, now)); diff != "" {
		t.Errorf("an idle group forgot something (-want +got):\n%s", diff)
	}
	inUse := map[string]int64{"app:2": 5, "big:1": 7}
	want := []Image{{"big:1", 7, now}, {"app:2", 5, now}, {"app:1", 9, yesterday}}
	if diff := cmp.Diff(want, merge(known, inUse, now)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(want, merge(want, inUse, now.Add(time.Minute))); diff != "" {
		t.Errorf("steady use changed the list (-want +got):\n%s", diff)
	}
	for i := range 3 * maxImages {
		inUse[fmt.Sprint("job:", i)] = 1
	}
	if got := merge(known, inUse, now); len(got) != maxImages || got[0].Name != "big:1" {
		t.Errorf("kept %d images, first %s; want %d, the largest first", len(got), got[0].Name, maxImages)
	}
}
