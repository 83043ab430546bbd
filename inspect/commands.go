package inspect

import (
	"encoding/json"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// run gives the finding a command. A group's name may hold any printable
// character, so each word is quoted.
func (f *Finding) run(words ...string) {
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		if quoted[i], err = syntax.Quote(word, syntax.LangPOSIX); err != nil {
			return
		}
	}
	f.Command = strings.Join(quoted, " ")
}

// command returns the words of an AWS CLI call about the group.
func (g groupFacts) command(operation string, args ...string) []string {
	return append([]string{"aws", "autoscaling", operation, "--region", g.region, "--auto-scaling-group-name", g.Name}, args...)
}

// tagCommand sets or deletes one of the group's tags. It uses JSON because the
// CLI's shorthand cannot carry a comma.
func (g groupFacts) tagCommand(operation, key, value string) []string {
	type tag struct {
		ResourceID        string `json:"ResourceId"`
		ResourceType, Key string
		Value             string `json:",omitempty"`
		PropagateAtLaunch bool
	}
	tags, _ := json.Marshal([]tag{{ResourceID: g.Name, ResourceType: "auto-scaling-group", Key: key, Value: value}}) // Plain data always marshals.
	return []string{"aws", "autoscaling", operation, "--region", g.region, "--tags", string(tags)}
}
