//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warmscaler/warmscaler/e2e/harness"
)

// BenchmarkCommands measures each read-only command from its start to its exit.
func BenchmarkCommands(b *testing.B) {
	for _, groups := range []int{5, 500} {
		b.Run(fmt.Sprintf("groups=%d", groups), func(b *testing.B) {
			w, binary, figures := newWorld(b, groups), harness.Binary(b), map[string]float64{}
			group := w.groups[0] // It has a pool, on which doctor has a note.
			for _, args := range [][]string{{"status"}, {"doctor"}, {"explain", group}} {
				figures["s/"+args[0]] = timed(func() {
					// Doctor exits with an error when it finds one, so the output tells.
					if output, err := w.Run(binary, append(args, harness.DiscoveryFlag)...); !strings.Contains(output, group) {
						b.Fatalf("%s: %v, and no word of %s:\n%s", args[0], err, group, output)
					}
				}).Seconds()
			}
			report(b, "warmscaler", figures)
		})
	}
}
