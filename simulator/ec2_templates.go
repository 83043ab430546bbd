package simulator

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// findTemplate returns the template with this id or, if there is no id, this name.
func (a *AWS) findTemplate(id, name string) (*template, error) {
	if id == "" {
		if t := a.templates[name]; t != nil {
			return t, nil
		}
		return nil, refuse("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", name)
	}
	for _, t := range a.templates {
		if t.id == id {
			return t, nil
		}
	}
	return nil, refuse("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", id)
}

func (a *AWS) describeTemplates(q query) (any, error) {
	names, err := selectNames(q, a.templates, "LaunchTemplateName", "launch-template-name",
		"InvalidLaunchTemplateName.NotFoundException", "At least one of the launch templates specified in the request does not exist: %s")
	if err != nil {
		return nil, err
	}
	ids := q.list("LaunchTemplateId")
	for _, id := range ids {
		if _, err := a.findTemplate(id, ""); err != nil {
			return nil, err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !among(ids, a.templates[name].id) })
	page, token, err := paginate(a, q, maxResults(1, 200, 200), names, itself)
	type item struct {
		ID      string `xml:"launchTemplateId"`
		Name    string `xml:"launchTemplateName"`
		Default int    `xml:"defaultVersionNumber"`
		Latest  int    `xml:"latestVersionNumber"`
	}
	return struct {
		Templates []item `xml:"launchTemplates>item"`
		NextToken string `xml:"nextToken,omitempty"`
	}{convert(page, func(name string) item {
		t := a.templates[name]
		return item{t.id, name, t.defaultVersion, len(t.versions)}
	}), token}, err
}

type versionRef struct {
	template *template
	number   int
	key      string
}

func (a *AWS) describeTemplateVersions(q query) (any, error) {
	versions := q.list("LaunchTemplateVersion")
	templates, err := a.requestedTemplates(q.Get("LaunchTemplateId"), q.Get("LaunchTemplateName"), versions)
	if err != nil {
		return nil, err
	}
	found := map[versionRef]bool{}
	for _, t := range templates {
		for _, version := range t.orEvery(versions) {
			_, number, ok := t.resolve(version)
			if !ok {
				return nil, refuse("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s for template %s.", version, t.id)
			}
			found[versionRef{t, number, fmt.Sprintf("%s/%09d", t.id, number)}] = true
		}
	}
	page, token, err := paginate(a, q, maxResults(1, 200, 200), slices.Collect(maps.Keys(found)), func(v versionRef) string { return v.key })
	return struct {
		Versions  []versionXML `xml:"launchTemplateVersionSet>item"`
		NextToken string       `xml:"nextToken,omitempty"`
	}{convert(page, func(v versionRef) versionXML { return a.versionXML(v, q.flag("ResolveAlias")) }), token}, err
}

// requestedTemplates returns the one template that a call names, or all of them
// for a call that asks only for $Latest and $Default.
func (a *AWS) requestedTemplates(id, name string, versions []string) ([]*template, error) {
	numbered := func(version string) bool { return version != "$Latest" && version != "$Default" }
	switch {
	case id != "" && name != "":
		return nil, refuse("InvalidParameterCombination", "Either provide launch template ID or launch template name, but not both.")
	case id != "" || name != "":
		t, err := a.findTemplate(id, name)
		return []*template{t}, err
	case len(versions) == 0 || slices.ContainsFunc(versions, numbered):
		return nil, refuse("MissingParameter", "To describe the versions of all launch templates, specify only $Latest, $Default or both.")
	}
	return slices.Collect(maps.Values(a.templates)), nil
}

func (t *template) orEvery(versions []string) []string {
	if len(versions) == 0 {
		for i := range t.versions {
			versions = append(versions, strconv.Itoa(i+1))
		}
	}
	return versions
}

type versionXML struct {
	ID        string          `xml:"launchTemplateId"`
	Name      string          `xml:"launchTemplateName"`
	Number    int             `xml:"versionNumber"`
	IsDefault bool            `xml:"defaultVersion"`
	Created   string          `xml:"createTime"`
	Data      templateDataXML `xml:"launchTemplateData"`
}

type templateDataXML struct {
	ImageID      string             `xml:"imageId"`
	InstanceType string             `xml:"instanceType,omitempty"`
	UserData     string             `xml:"userData,omitempty"`
	BlockDevices []deviceXML        `xml:"blockDeviceMappingSet>item"`
	Interfaces   []NetworkInterface `xml:"networkInterfaceSet>item"`
	Tags         []tagSetXML        `xml:"tagSpecificationSet>item"`
	Hibernation  bool               `xml:"hibernationOptions>configured"`
	Market       *marketXML         `xml:"instanceMarketOptions"`
	CPU          *cpuXML            `xml:"cpuOptions"`
	Requirements *requirementsXML   `xml:"instanceRequirements"`
}

type marketXML struct {
	Type string `xml:"marketType"`
}

type cpuXML struct {
	CoreCount      int `xml:"coreCount,omitempty"`
	ThreadsPerCore int `xml:"threadsPerCore,omitempty"`
}

type tagSetXML struct {
	ResourceType string   `xml:"resourceType"`
	Tags         []tagXML `xml:"tagSet>item"`
}

func (a *AWS) versionXML(v versionRef, resolveAlias bool) versionXML {
	t := v.template
	spec := t.versions[v.number-1].spec
	data := templateDataXML{
		ImageID: spec.ImageID, InstanceType: spec.InstanceType, UserData: base64.StdEncoding.EncodeToString([]byte(spec.UserData)),
		BlockDevices: convert(spec.BlockDevices, newDeviceXML), Interfaces: spec.NetworkInterfaces,
		Hibernation: spec.Hibernation, Requirements: newRequirementsXML(spec.Requirements),
	}
	if resolveAlias {
		data.ImageID = a.resolveImage(spec.ImageID)
	}
	if spec.Spot {
		data.Market = &marketXML{"spot"}
	}
	if spec.CoreCount != 0 || spec.ThreadsPerCore != 0 {
		data.CPU = &cpuXML{spec.CoreCount, spec.ThreadsPerCore}
	}
	if keys := slices.Sorted(maps.Keys(spec.InstanceTags)); len(keys) > 0 {
		data.Tags = []tagSetXML{{"instance", convert(keys, func(key string) tagXML { return tagXML{key, spec.InstanceTags[key]} })}}
	}
	return versionXML{t.id, t.name, v.number, v.number == t.defaultVersion, timestamp(t.versions[v.number-1].created), data}
}

type deviceXML struct {
	Name        string     `xml:"deviceName"`
	VirtualName string     `xml:"virtualName,omitempty"`
	NoDevice    *string    `xml:"noDevice"` // counts by being present, though empty
	Volume      *volumeXML `xml:"ebs"`
}

type volumeXML struct {
	VolumeSize int    `xml:"volumeSize,omitempty"`
	VolumeType string `xml:"volumeType"`
	Encrypted  bool   `xml:"encrypted"`
}

func newDeviceXML(d BlockDevice) deviceXML {
	x := deviceXML{Name: d.Name, VirtualName: d.VirtualName, Volume: d.volume()}
	if d.NoDevice {
		x.NoDevice = new("")
	}
	return x
}

type requirementsXML struct {
	VCPUs                rangeXML  `xml:"vCpuCount"`
	MemoryMiB            rangeXML  `xml:"memoryMiB"`
	Accelerators         *rangeXML `xml:"acceleratorCount"`
	Allowed              []string  `xml:"allowedInstanceTypeSet>item"`
	Excluded             []string  `xml:"excludedInstanceTypeSet>item"`
	CPUManufacturers     []string  `xml:"cpuManufacturerSet>item"`
	BareMetal            string    `xml:"bareMetal,omitempty"`
	BurstablePerformance string    `xml:"burstablePerformance,omitempty"`
	LocalStorage         string    `xml:"localStorage,omitempty"`
}

type rangeXML struct {
	Min int  `xml:"min"`
	Max *int `xml:"max"`
}

func newRequirementsXML(r *Requirements) *requirementsXML {
	if r == nil {
		return nil
	}
	return &requirementsXML{
		rangeXML(r.VCPUs), rangeXML(r.MemoryMiB), (*rangeXML)(r.Accelerators),
		r.Allowed, r.Excluded, r.CPUManufacturers, r.BareMetal, r.BurstablePerformance, r.LocalStorage,
	}
}
