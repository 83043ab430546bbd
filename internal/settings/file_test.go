package settings

import (
	"strings"
	"testing"
	"time"
)

const exampleFile = `groups:
  - name: "*"
    tags:
      warmscaler/drain-timeout: 1m
      warmscaler/termination: no
  - name: gpu-*
    tags:
      warmscaler/drain-timeout: 2m
      k8s.io/cluster-autoscaler/node-template/label/driver: 1.10
`

func TestFileBeatsTagsAndLaterEntriesBeatEarlier(t *testing.T) {
	for name, text := range map[string]string{
		"clean":            exampleFile,
		"saved on Windows": "\ufeff" + strings.ReplaceAll(exampleFile, "\n", "\r\n"),
	} {
		file, err := ParseFile([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		tags := map[string]string{"Warmscaler/drain-timeout": "3m", "warmscaler/detach-timeout": "4m"}
		gpu, other := file.For("gpu-team/[a]", tags), file.For("my-gpu-a", tags)
		if got := gpu.Termination; got.Enabled || got.DrainTimeout != 2*time.Minute || got.DetachTimeout != 4*time.Minute {
			t.Errorf("%s: got %+v, want it off, with timeouts of 2m and 4m", name, got)
		}
		if got := gpu.Template.Labels["driver"]; got != "1.10" {
			t.Errorf("%s: the label is %q, want 1.10 as typed", name, got)
		}
		if other.Termination.DrainTimeout != time.Minute || len(other.Template.Labels) > 0 {
			t.Errorf("%s: gpu-* applied to my-gpu-a: %+v", name, other)
		}
	}
}

func TestBadFileIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"group: []":            "field group not found",
		"groups: [{tags: {}}]": "needs a name",
		"groups: [{name: a, tags: {drain-timeout: 1m}}]":            "starts with neither",
		"groups: [{name: a, tags: {warmscaler/drain-timeout: 15}}]": "with a unit",
		"#" + strings.Repeat(" ", maxFileSize):                      "larger than 1 MiB",
	} {
		if _, err := ParseFile([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.60q: got %v, want an error that says %q", text, err, cause)
		}
	}
}
