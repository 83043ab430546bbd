package templates

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/warmscaler/warmscaler/internal/cluster"
	"github.com/warmscaler/warmscaler/internal/settings"
)

// estimate is the Node of one machine while it is being worked out.
type estimate struct {
	plan *plan
	machine
	Traits

	resources map[corev1.ResourceName]Resource
	labels    map[string]Label
	// taints and lifted are by taintID.
	taints, lifted map[string]Taint
	findings       []Finding
}

// derive works a machine's Node out from its launch settings alone.
func (p *plan) derive(m machine) *estimate {
	e := &estimate{
		plan: p, machine: m,
		resources: map[corev1.ResourceName]Resource{}, labels: map[string]Label{}, taints: map[string]Taint{}, lifted: map[string]Taint{},
	}
	e.Family, e.FamilySource = p.recognise(m)
	e.Arch = m.arch()
	e.BootGate = m.launch.boot.BootGate || e.Family == Kops || p.managed != nil && p.managed.AMIType != "CUSTOM"
	e.deriveResources()
	e.deriveLabels()
	for id, taint := range e.taints {
		if cluster.IsPassingTaint(taint.Key) {
			e.lift(id)
		}
	}
	for _, sentence := range m.launch.boot.Unknown {
		e.find(LeftUnknown, "%s", sentence)
	}
	return e
}

func (e *estimate) lift(id string) {
	e.lifted[id] = e.taints[id]
	delete(e.taints, id)
}

func (e *estimate) find(kind FindingKind, format string, args ...any) {
	e.findings = appendFinding(e.findings, Finding{kind, fmt.Sprintf(format, args...)})
}

func appendFinding(findings []Finding, f Finding) []Finding {
	if slices.Contains(findings, f) {
		return findings
	}
	return append(findings, f)
}

var roughFamilies = map[Family]string{
	Unknown: "The OS family was not recognised, so the figures are a cautious estimate until a node has been seen. Set the tag " + settings.Prefix + "os-family if it is a known one.",
	Kops:    "kOps keeps its kubelet settings out of user data, so pods and reservations are an estimate until a node has been seen.",
	Windows: "Reservations on Windows are an estimate until a node has been seen.",
}

// allowForSwap takes off the swap file, as large as the memory, that
// hibernation puts on the root volume. The kubelet does not, so it would
// evict a pod that the scheduler had found room for.
func (e *estimate) allowForSwap() {
	const smallestSwap = 4000 * mib
	if !e.plan.hibernated && !e.launch.Hibernation || e.KubeletOnNVMe || e.Family == Bottlerocket {
		return
	}
	swap := max(int64(e.MemoryMiB)*mib, smallestSwap)
	e.deduct(corev1.ResourceEphemeralStorage, SwapDeduction, swap, "hibernation")
	e.find(SwapFile, "Hibernation keeps a swap file as large as the memory on the root volume, which the template takes off ephemeral-storage. A Stopped pool needs none.")
}

// override applies the user's word, with the meaning that it has in-tree.
func (e *estimate) override(o settings.Template) {
	for name, quantity := range o.Resources {
		e.resources[name] = Resource{Name: name, Capacity: quantity, Source: FromOverride, Allocatable: quantity}
	}
	for key, value := range o.Labels {
		e.label(key, value, FromOverride)
	}
	for _, taint := range o.Taints {
		e.taint(taint, FromOverride)
	}
}
