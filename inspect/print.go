package inspect

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Print writes the report for people.
func (r Report) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	for i, f := range r.Findings {
		if i == 0 || f.Group != r.Findings[i-1].Group {
			fmt.Fprintln(out, heading(f.Group))
		}
		fmt.Fprintf(out, "  %-8s %s [%s]\n", f.Severity, f.Problem, f.Check)
		if f.Fix != "" {
			fmt.Fprintf(out, "%11sFix: %s\n", "", f.Fix)
		}
		if f.Command != "" {
			fmt.Fprintf(out, "%13s%s\n", "", f.Command)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "Checked %s: %s, %s, %s.\n", plural(r.Groups, "group"),
		plural(r.Count(Error), "error"), plural(r.Count(Warning), "warning"), plural(r.Count(Note), "note"))
	fmt.Fprintln(out, "IAM was checked for reads only, and for the credentials that this command ran with.")
	return out.Flush()
}

func heading(group string) string {
	if group == "" {
		return "Account and cluster"
	}
	return "Group " + group
}

// Print writes the status for people.
func (s Status) Print(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if s.Leader == "" {
		fmt.Fprint(out, "Leader: none. No replica holds the Lease.\n\n")
	} else {
		fmt.Fprintf(out, "Leader: %s\n\n", s.Leader)
	}
	if len(s.Groups) == 0 {
		fmt.Fprintln(out, "No group matches. `warmscaler doctor` says more.")
		return out.Flush()
	}

	var remarks []string
	fmt.Fprintln(out, "GROUP\tMIN\tTARGET\tMAX\tREADY\tJOINING\tUNFILLED\tLEAVING\tPOOL")
	for _, g := range s.Groups {
		if g.LeftOut != "" {
			remarks = append(remarks, fmt.Sprintf("%s is left out: %s.", g.Name, g.LeftOut))
			continue
		}
		fmt.Fprintf(out, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n", g.Name, g.Min, g.Target, g.Max, g.Ready, g.Joining, g.Unfilled, g.Leaving, g.Pool.summary())
		if f := g.LastFailure; f != nil {
			remarks = append(remarks, fmt.Sprintf("%s failed to launch (%s%s): %s", g.Name, f.Code, f.age(s.At), f.Message))
		}
	}
	if len(remarks) > 0 {
		fmt.Fprintf(out, "\n%s\n", strings.Join(remarks, "\n"))
	}

	if len(s.Held) > 0 {
		fmt.Fprintln(out, "\nHELD\tGROUP\tSTATE\tNODE\tTIME LEFT\tWAITING FOR")
	}
	for _, h := range s.Held {
		left := "-"
		if !h.Deadline.IsZero() {
			left = duration.HumanDuration(max(0, h.Deadline.Sub(s.At)))
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\n", h.Instance, h.Group, h.State, cmp.Or(h.Node, "-"), left, firstFew(h.WaitingFor))
	}
	return out.Flush()
}

func (p *PoolStatus) summary() string {
	if p == nil {
		return "-"
	}
	if !p.Known {
		return "unknown: AWS denies autoscaling:DescribeWarmPool"
	}
	text := fmt.Sprintf("%d/%d %s", p.Warm, p.Target, strings.TrimPrefix(string(p.State), "Warmed:"))
	if p.Warming > 0 {
		text += fmt.Sprintf(", %d warming", p.Warming)
	}
	return text
}

func (f LaunchFailure) age(now time.Time) string {
	if f.At.IsZero() {
		return ""
	}
	return ", " + ago(now, f.At) + " ago"
}

func ago(now, then time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) }

func firstFew(items []string) string {
	const few = 3
	if len(items) <= few {
		return strings.Join(items, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(items[:few], "; "), len(items)-few)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
