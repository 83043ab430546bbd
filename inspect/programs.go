package inspect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// program is a container's command line in a Deployment that has replicas.
type program struct {
	*appsv1.Deployment
	words []string
}

func programsIn(deployments []appsv1.Deployment, match func(program) bool) []program {
	var found []program
	for i := range deployments {
		d := &deployments[i]
		if d.Spec.Replicas != nil && *d.Spec.Replicas == 0 {
			continue
		}
		for _, c := range slices.Concat(d.Spec.Template.Spec.InitContainers, d.Spec.Template.Spec.Containers) {
			if p := (program{d, slices.Concat(c.Command, c.Args)}); match(p) {
				found = append(found, p)
			}
		}
	}
	return found
}

func isServe(p program) bool {
	return slices.Contains(p.words, "serve") && p.flag("node-group-auto-discovery", p.flag("nodes", "")) != ""
}

func isAutoscaler(p program) bool {
	return len(p.words) > 0 && path.Base(p.words[0]) == "cluster-autoscaler" && slices.Contains([]string{"aws", "externalgrpc"}, p.flag("cloud-provider", ""))
}

// flag returns the last value of a flag, or fallback. One with no value is "true".
func (p program) flag(name, fallback string) string {
	value := fallback
	for i, word := range p.words {
		switch key, text, joined := strings.Cut(word, "="); {
		case key != "--"+name:
		case joined:
			value = text
		case i+1 < len(p.words) && !strings.HasPrefix(p.words[i+1], "-"):
			value = p.words[i+1]
		default:
			value = "true"
		}
	}
	return value
}

func (p program) account() string {
	return "system:serviceaccount:" + p.Namespace + ":" + cmp.Or(p.Spec.Template.Spec.ServiceAccountName, "default")
}

func (p program) String() string { return p.Namespace + "/" + p.Name }
