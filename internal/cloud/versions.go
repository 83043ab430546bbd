package cloud

import (
	"cmp"
	"strconv"
)

// Versions finds launch template versions in a listing, however they are named.
type Versions map[versionKey]LaunchSpec

// versionKey holds a template's id or name, and a number, "$Latest" or "$Default".
type versionKey struct{ template, version string }

// VersionsOf indexes the result of [Client.CurrentLaunchTemplates].
func VersionsOf(specs []LaunchSpec) Versions {
	v := Versions{}
	for _, spec := range specs {
		for _, template := range []string{spec.Template.ID, spec.Template.Name} {
			v[versionKey{template, spec.Template.Version}] = spec
			if spec.Default {
				v[versionKey{template, "$Default"}] = spec
			}
			if latest := (versionKey{template, "$Latest"}); spec.number() > v[latest].number() {
				v[latest] = spec
			}
		}
	}
	return v
}

// Find returns the version for which ref stands, if the listing has it.
func (v Versions) Find(ref TemplateRef) (LaunchSpec, bool) {
	spec, ok := v[versionKey{cmp.Or(ref.ID, ref.Name), ref.Version}]
	return spec, ok
}

func (s LaunchSpec) number() int {
	n, _ := strconv.Atoi(s.Template.Version) // EC2 reports numbers.
	return n
}
