package cluster

import (
	"regexp"
	"strings"
)

// passingTaints names keys one by one wherever users put lasting taints under
// the same prefix, as in karpenter.sh/controller and node.kubernetes.io/lifecycle.
var passingTaints = regexp.MustCompile(`(?i)^(` + strings.Join([]string{
	`node\.kubernetes\.io/(not-ready|unreachable|unschedulable|(memory|disk|pid)-pressure|network-unavailable|out-of-service)`,
	`node\.cloudprovider\.kubernetes\.io/(uninitialized|shutdown)`,
	`karpenter\.sh/(disrupted|disruption|unregistered|rebooting)`,
	`(startup|status|ignore)-taint\.cluster-autoscaler\.kubernetes\.io/.*`,
	`(ToBeDeletedBy|DeletionCandidateOf)ClusterAutoscaler`,
	`(warmscaler|aws-node-termination-handler)/.*`,
	`NodeWithImpairedVolumes`,
	`.*not-?ready`,
}, "|") + `)$`)

// IsPassingTaint reports whether a Node has the taint with that key only for a
// time: while it starts, while it is unwell, or on its way out.
func IsPassingTaint(key string) bool { return passingTaints.MatchString(key) }
