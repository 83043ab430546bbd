package provider

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

func (p *Provider) addTemplates() {
	p.templates, p.awaitTemplates = noTemplates{}, func(context.Context) {}
}

type noTemplates struct{}

func (noTemplates) Node(string, string) *corev1.Node { return nil }
