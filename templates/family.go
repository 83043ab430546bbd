package templates

import (
	"regexp"
	"strings"

	"github.com/warmscaler/warmscaler/templates/userdata"
)

// namedFamilies match an AMI's name, its alias or EKS's AMI type, first match first.
var namedFamilies = []struct {
	family  Family
	pattern *regexp.Regexp
}{
	{AL2023, regexp.MustCompile(`(?i)amazon-eks-node-al2023-|/optimized-ami/[^/]+/amazon-linux-2023/|^AL2023_`)},
	{AL2, regexp.MustCompile(`(?i)amazon-eks-(gpu-|arm64-)?node-1\.|/optimized-ami/[^/]+/amazon-linux-2(-gpu|-arm64)?/|^AL2_`)},
	{Bottlerocket, regexp.MustCompile(`(?i)bottlerocket`)},
	{Ubuntu, regexp.MustCompile(`(?i)ubuntu[-/]eks`)},
	{Windows, regexp.MustCompile(`(?i)windows_server-|^WINDOWS_`)},
}

var formFamilies = map[userdata.Form]Family{
	userdata.BootstrapScript: AL2,
	userdata.NodeConfig:      AL2023,
	userdata.Bottlerocket:    Bottlerocket,
	userdata.PowerShell:      Windows,
	userdata.Kops:            Kops,
}

// recognise returns the machine's OS family, and what gave it away.
func (p *plan) recognise(m machine) (Family, Source) {
	form := m.launch.boot.Form
	switch {
	case p.overrides.OSFamily != "":
		return Family(p.overrides.OSFamily), FromOverride
	case form == userdata.Kops: // It runs on any image.
		return Kops, FromUserData
	}
	for _, named := range namedFamilies {
		if named.pattern.MatchString(m.imageName()) {
			return named.family, "image name"
		}
		if p.managed != nil && named.pattern.MatchString(p.managed.AMIType) {
			return named.family, FromEKS
		}
	}
	switch {
	case m.image != nil && m.image.Windows:
		return Windows, "image platform"
	case form == userdata.BootstrapScript && m.looksLikeUbuntu():
		return Ubuntu, "user data and image"
	case form != "":
		return formFamilies[form], FromUserData
	}
	return Unknown, ""
}

// imageName returns the AMI's name or, failing that, its alias.
func (m machine) imageName() string {
	if m.image != nil {
		return m.image.Name
	}
	return m.imageID
}

// looksLikeUbuntu tells a private image of Ubuntu from one of Amazon Linux,
// whose user data is the same. Each keeps its parent's root device.
func (m machine) looksLikeUbuntu() bool {
	return m.image != nil && (sameDevice(m.image.RootDevice, "sda1") || strings.Contains(strings.ToLower(m.image.Name+m.image.Description), "ubuntu"))
}

// arch returns the architecture as Kubernetes spells it.
func (m machine) arch() string {
	if m.Architecture == "arm64" {
		return "arm64"
	}
	return "amd64"
}
