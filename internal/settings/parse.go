package settings

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// Parse returns the settings that the tags give. Each set of tags overrides
// those before it.
func Parse(layers ...map[string]string) Group {
	var g Group
	for _, tag := range Tags {
		if tag.Default != "" {
			g.apply(tag.Key, tag.Default)
		}
	}
	merged := map[string]string{}
	for _, tags := range layers {
		maps.Copy(merged, g.normalize(tags))
	}
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		g.apply(key, merged[key])
	}
	slices.SortFunc(g.Problems, func(a, b Problem) int { return cmp.Compare(a.Tag, b.Tag) })
	return g
}

// normalize trims the tags and folds the case of their keys. It drops those
// that then contradict each other.
func (g *Group) normalize(tags map[string]string) map[string]string {
	clean := make(map[string]string, len(tags))
	contested := map[string]bool{}
	for key, value := range tags {
		key, value = normalizeKey(key), strings.TrimSpace(value)
		if other, seen := clean[key]; seen && other != value {
			contested[key] = true
		}
		clean[key] = value
	}
	for key := range contested {
		delete(clean, key)
		g.Problems = append(g.Problems, Problem{key, "it is set twice, in different spellings, with different values; remove one"})
	}
	return clean
}

// normalizeKey folds the part of a key that is ours. The name of a label,
// taint or resource keeps its case, since Kubernetes tells those apart.
func normalizeKey(key string) string {
	key = strings.TrimSpace(key)
	for _, prefix := range []string{labelPrefix, taintPrefix, resourcePrefix} {
		if hasPrefixFold(key, prefix) {
			return prefix + strings.TrimSpace(key[len(prefix):])
		}
	}
	if hasPrefixFold(key, Prefix) || hasPrefixFold(key, TemplatePrefix) {
		return strings.ToLower(key)
	}
	return key
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func (g *Group) apply(key, value string) {
	if err := g.set(key, value); err != nil {
		g.Problems = append(g.Problems, Problem{key, err.Error()})
	}
}

func (g *Group) set(key, value string) error {
	if i := slices.IndexFunc(Tags, func(t Tag) bool { return t.Key == key }); i >= 0 {
		return Tags[i].set(g, value)
	}
	if name, ok := strings.CutPrefix(key, labelPrefix); ok {
		return g.Template.setLabel(name, value)
	}
	if name, ok := strings.CutPrefix(key, taintPrefix); ok {
		return g.Template.addTaint(name, value)
	}
	if name, ok := strings.CutPrefix(key, resourcePrefix); ok {
		return g.Template.setResource(name, value)
	}
	if strings.HasPrefix(key, imagesTag+"/") {
		return addImages(g, value)
	}
	if isOurs(key) {
		return errors.New("there is no such setting; check its spelling")
	}
	return nil
}

func isOurs(key string) bool {
	return strings.HasPrefix(key, Prefix) || strings.HasPrefix(key, TemplatePrefix)
}
