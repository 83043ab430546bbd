package nodegroups

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseDiscovery(t *testing.T) {
	got, err := ParseDiscovery([]string{"asg:tag=enabled,cluster=a=b", " ASG: Tag = team = Data , cluster,\r\n"}, []string{" 1 : 5 : my:group "})
	if err != nil {
		t.Fatal(err)
	}
	want := Discovery{
		Tags:  map[string]string{"enabled": "", "cluster": "a=b", "team": "Data"},
		Named: map[string]Bounds{"my:group": {1, 5}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("discovery (-want +got):\n%s", diff)
	}
}

func TestBadDiscoveryNamesTheCause(t *testing.T) {
	for _, tc := range []struct {
		auto, nodes []string
		cause       string
	}{
		{cause: "no groups are selected"},
		{auto: []string{"mig:namePrefix=a"}, cause: "asg:tag=KEY"},
		{auto: []string{"asg:tag="}, cause: "has no key"},
		{auto: []string{"asg:tag=a,,b"}, cause: "has no key"},
		{auto: []string{"asg:tag=a=1", "asg:tag=a=2"}, cause: "none can have a=1 and a=2"},
		{nodes: []string{"1:workers"}, cause: "MIN:MAX:NAME"},
		{nodes: []string{"5:1:workers"}, cause: "MIN <= MAX"},
		{nodes: []string{"0:1:a", "0:2:a"}, cause: "named twice"},
	} {
		if _, err := ParseDiscovery(tc.auto, tc.nodes); err == nil || !strings.Contains(err.Error(), tc.cause) {
			t.Errorf("%q %q: got %v, want an error that says %q", tc.auto, tc.nodes, err, tc.cause)
		}
	}
}
