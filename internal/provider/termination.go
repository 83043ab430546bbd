package provider

import (
	"github.com/warmscaler/warmscaler/internal/attachments"
	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/hooks"
	"github.com/warmscaler/warmscaler/termination"
)

func (p *Provider) addTermination() {
	p.hooks = hooks.NewKeeper(p.cfg.Cloud, p.fleet, p.events, p.cfg.Log)
	p.lookups = cloud.NewLookups(p.cfg.Cloud)
	p.attachments = attachments.NewCache(p.cfg.Client)
	controller := termination.New(termination.Config{
		Cloud:       p.cfg.Cloud,
		Lookups:     p.lookups,
		Fleet:       p.fleet,
		Hooks:       p.hooks,
		QueueURL:    p.cfg.QueueURL,
		Client:      p.cfg.Client,
		Nodes:       p.nodes,
		Attachments: p.attachments,
		Events:      p.events,
		Log:         p.cfg.Log,
		Metrics:     p.cfg.Metrics,
	})
	// The cache runs on every replica, so that a new leader need not wait for it.
	p.tasks = append(p.tasks, p.attachments.Run)
	p.leaderTasks = append(p.leaderTasks, p.hooks.Run, controller.Run)
}
