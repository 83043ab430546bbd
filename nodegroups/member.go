package nodegroups

// IsPlaceholder reports whether AWS has yet to launch an instance for the member.
func (m Member) IsPlaceholder() bool {
	_, ok := parsePlaceholder(m.ProviderID)
	return ok
}
