package simulator

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// Requirements selects instance types by their attributes. The simulator
// ignores the attributes that are not here.
type Requirements struct {
	VCPUs                Range    `xml:"VCpuCount"`
	MemoryMiB            Range    `xml:"MemoryMiB"`
	Accelerators         *Range   `xml:"AcceleratorCount"`
	Allowed              []string `xml:"AllowedInstanceTypes>member"` // names, with * as a wildcard
	Excluded             []string `xml:"ExcludedInstanceTypes>member"`
	CPUManufacturers     []string `xml:"CpuManufacturers>member"` // intel, amd, amazon-web-services
	BareMetal            string   `xml:",omitempty"`              // included, required or, by default, excluded
	BurstablePerformance string   `xml:",omitempty"`              // the same
	LocalStorage         string   `xml:",omitempty"`              // the same, but included by default
}

// Range is an inclusive range. A nil Max is no limit.
type Range struct {
	Min int
	Max *int
}

// Between returns the range from low to high.
func Between(low, high int) Range { return Range{low, &high} }

func (r Range) contains(n int) bool { return n >= r.Min && (r.Max == nil || n <= *r.Max) }

// typesMeeting returns the sorted names of the types that meet the requirements.
func (c *catalogue) typesMeeting(r Requirements, architectures []string) []string {
	var names []string
	for name, t := range c.types {
		runs := slices.ContainsFunc(t.ProcessorInfo.SupportedArchitectures, func(arch string) bool { return slices.Contains(architectures, arch) })
		if runs && r.admitsSize(t) && r.admitsKind(t) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (r Requirements) admitsSize(t InstanceType) bool {
	return r.VCPUs.contains(t.VCPUInfo.DefaultVCPUs) && r.MemoryMiB.contains(t.MemoryInfo.SizeInMiB) &&
		(r.Accelerators == nil || r.Accelerators.contains(t.accelerators()))
}

func (r Requirements) admitsKind(t InstanceType) bool {
	named := func(pattern string) bool {
		ok, _ := path.Match(pattern, t.Name) // A malformed pattern matches nothing.
		return ok
	}
	maker := strings.Replace(strings.ToLower(t.ProcessorInfo.Manufacturer), "aws", "amazon-web-services", 1)
	burstable := strings.HasPrefix(t.Name, "t") && !strings.HasPrefix(t.Name, "trn")
	return (len(r.Allowed) == 0 || slices.ContainsFunc(r.Allowed, named)) && !slices.ContainsFunc(r.Excluded, named) &&
		among(r.CPUManufacturers, maker) &&
		admits(cmp.Or(r.BareMetal, "excluded"), t.BareMetal) &&
		admits(cmp.Or(r.BurstablePerformance, "excluded"), burstable) &&
		admits(r.LocalStorage, t.InstanceStorageSupported)
}

// among reports whether an optional list of choices admits a value.
func among(choices []string, value string) bool {
	return len(choices) == 0 || slices.Contains(choices, value)
}

func admits(rule string, has bool) bool {
	if has {
		return rule != "excluded"
	}
	return rule != "required"
}

func (t InstanceType) accelerators() int {
	var devices []Accelerator
	if t.GPUInfo != nil {
		devices = t.GPUInfo.GPUs
	} else if t.NeuronInfo != nil {
		devices = t.NeuronInfo.NeuronDevices
	}
	total := 0
	for _, d := range devices {
		total += max(d.Count, d.LogicalGPUCount)
	}
	return total
}
