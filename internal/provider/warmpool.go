package provider

import (
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/nodegroups"
)

func (p *Provider) addWarmPool() {
	p.reuse = func(*nodegroups.Group, cloud.InstanceID) string { return "" }
}
