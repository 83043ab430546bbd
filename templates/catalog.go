package templates

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/nodegroups"
	"github.com/warmscaler/warmscaler/templates/userdata"
)

const (
	// refreshPeriod is how often $Latest, $Default and image aliases are read again.
	refreshPeriod = time.Minute
	// regionPeriod is for what changes only when AWS adds instance types or zones.
	regionPeriod = 6 * time.Hour

	// EKS describes one group per call, so the more there are, the less often each is read.
	managedPeriodPerGroup = 30 * time.Second
	longestManagedPeriod  = 50 * time.Minute
)

// catalog holds what AWS says of the groups' launch settings. Groups share its
// lookups. One goroutine uses it at a time.
type catalog struct {
	aws *cloud.Client

	templates      table[cloud.TemplateRef, launch]
	configurations table[string, launch]
	aliases        table[string, string]
	images         table[string, cloud.Image]
	matches        table[search, []string]
	types          table[string, cloud.InstanceType]
	managed        table[managedKey, cloud.ManagedGroup]
	zoneIDs        table[struct{}, map[string]string]

	// aliasUsers holds a launch template for each alias, through which EC2 resolves it.
	aliasUsers map[string]cloud.TemplateRef
	nextList   time.Time
}

// launch is launch settings with the user data read and thrown away.
type launch struct {
	cloud.LaunchSpec
	boot userdata.Settings
	// digest covers the settings that shape the Node and that a group cannot override.
	digest [sha256.Size]byte
}

type search struct {
	requirements cloud.Requirements
	architecture string
}

// managedKey includes the group's launch template, as EKS changes the two together.
type managedKey struct {
	cluster, name string
	template      cloud.TemplateRef
}

func newCatalog(aws *cloud.Client) *catalog {
	return &catalog{aws: aws, aliasUsers: map[string]cloud.TemplateRef{}}
}

func newLaunch(spec cloud.LaunchSpec) launch {
	l := launch{LaunchSpec: spec, boot: userdata.Parse(string(spec.UserData))}
	l.digest = sha256.Sum256(fmt.Append(nil, spec.Disks, spec.Cores, spec.ThreadsPerCore, spec.EFAs, spec.Hibernation, string(spec.UserData)))
	l.UserData, l.Default = "", false
	return l
}

func (l *launch) String() string {
	if l.Configuration != "" {
		return "launch configuration " + l.Configuration
	}
	return describeTemplate(l.Template)
}

func describeTemplate(ref cloud.TemplateRef) string {
	return "launch template " + cmp.Or(ref.Name, ref.ID) + " version " + ref.Version
}

// typesOf returns the types of the groups' instances, which older settings may have launched.
func (c *catalog) typesOf(groups []*nodegroups.Group) map[string]*cloud.InstanceType {
	types := map[string]*cloud.InstanceType{}
	for _, g := range groups {
		for _, instance := range g.AllInstances() {
			if instance.Type != "" && types[instance.Type] == nil {
				types[instance.Type], _ = c.types.get(instance.Type) // Its Nodes go without labels until a retry succeeds.
			}
		}
	}
	return types
}

// fetch makes one round of the lookups that were asked for, and reports whether there were any.
func (c *catalog) fetch(ctx context.Context) bool {
	c.listTemplates(ctx)
	asked := c.templates.fetchEach(ctx, c.fetchTemplate)
	asked = c.configurations.fetchAll(ctx, c.fetchConfigurations) || asked
	asked = c.aliases.fetchEach(ctx, c.fetchAlias) || asked
	asked = c.images.fetchAll(ctx, c.aws.Images) || asked
	asked = c.matches.fetchEach(ctx, c.fetchMatches) || asked
	asked = c.types.fetchAll(ctx, c.aws.InstanceTypes) || asked
	asked = c.managed.fetchEach(ctx, c.fetchManaged) || asked
	return c.zoneIDs.fetchEach(ctx, c.fetchZoneIDs) || asked
}

// nextRefresh is the same moment for all templates, so that one listing serves them.
func nextRefresh() time.Time { return time.Now().Truncate(refreshPeriod).Add(refreshPeriod) }

// listTemplates answers for many launch templates at once, most numbered
// versions included. Whatever it leaves open is looked up singly.
func (c *catalog) listTemplates(ctx context.Context) {
	if len(c.templates.wanted) < 2 || time.Now().Before(c.nextList) {
		return
	}
	inUse := map[string]bool{}
	for ref := range c.templates.entries {
		inUse[cmp.Or(ref.ID, ref.Name)] = true
	}
	ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
	defer cancel()
	specs, err := c.aws.CurrentLaunchTemplates(ctx, func(t cloud.TemplateRef) bool { return inUse[t.ID] || inUse[t.Name] })
	if err != nil && !cloud.IsRefused(err) {
		// EC2 is in trouble, and a call for each template would only add to it.
		for _, ref := range c.templates.take(len(c.templates.wanted)) {
			c.templates.put(ref, launch{}, time.Time{}, err)
		}
		return
	}
	c.nextList = nextRefresh()
	versions := cloud.VersionsOf(specs)
	for ref := range c.templates.entries {
		if spec, ok := versions.Find(ref); ok {
			c.templates.put(ref, c.launchOf(ref, spec), dueOf(ref), nil)
		}
	}
}

// dueOf returns never for a numbered version, which cannot change.
func dueOf(ref cloud.TemplateRef) time.Time {
	if strings.HasPrefix(ref.Version, "$") {
		return nextRefresh()
	}
	return time.Time{}
}

// launchOf spares reading the same version's user data again.
func (c *catalog) launchOf(ref cloud.TemplateRef, spec cloud.LaunchSpec) launch {
	if old := c.templates.entries[ref].value; old != nil && old.Template == spec.Template {
		return *old
	}
	return newLaunch(spec)
}

func (c *catalog) fetchTemplate(ctx context.Context, ref cloud.TemplateRef) (launch, time.Time, error) {
	spec, err := c.aws.LaunchTemplate(ctx, ref)
	return c.launchOf(ref, spec), dueOf(ref), err
}

func (c *catalog) fetchConfigurations(ctx context.Context, names ...string) (map[string]launch, error) {
	specs, err := c.aws.LaunchConfigurations(ctx, names...)
	launches := make(map[string]launch, len(specs))
	for name, spec := range specs {
		launches[name] = newLaunch(spec)
	}
	return launches, err
}

func (c *catalog) fetchAlias(ctx context.Context, alias string) (string, time.Time, error) {
	image, err := c.aws.ResolveImage(ctx, c.aliasUsers[alias])
	if err == nil && cloud.IsImageAlias(image) {
		err = cloud.ErrNotFound
	}
	return image, nextRefresh(), err
}

func (c *catalog) fetchMatches(ctx context.Context, s search) ([]string, time.Time, error) {
	names, err := c.aws.MatchingInstanceTypes(ctx, s.requirements, s.architecture)
	return names, spread(regionPeriod), err
}

func (c *catalog) fetchManaged(ctx context.Context, key managedKey) (cloud.ManagedGroup, time.Time, error) {
	group, err := c.aws.ManagedGroup(ctx, key.cluster, key.name)
	period := time.Duration(len(c.managed.entries)) * managedPeriodPerGroup
	return group, spread(min(max(period, refreshPeriod), longestManagedPeriod)), err
}

// fetchZoneIDs does without a permission that the in-tree provider never needed.
func (c *catalog) fetchZoneIDs(ctx context.Context, _ struct{}) (map[string]string, time.Time, error) {
	ids, err := c.aws.ZoneIDs(ctx)
	if cloud.IsRefused(err) {
		err = nil
	}
	return ids, spread(regionPeriod), err
}

// spread returns a time about one period away, so that single lookups do not fall due together.
func spread(period time.Duration) time.Time {
	return time.Now().Add(period/2 + rand.N(period))
}

type schedule interface {
	prune()
	nextDue(limit time.Time) time.Time
}

func (c *catalog) tables() []schedule {
	return []schedule{&c.templates, &c.configurations, &c.aliases, &c.images, &c.matches, &c.types, &c.managed, &c.zoneIDs}
}

// prune drops what no group has asked for since the last time.
func (c *catalog) prune() {
	for _, t := range c.tables() {
		t.prune()
	}
	for alias := range c.aliasUsers {
		if c.aliases.entries[alias] == nil {
			delete(c.aliasUsers, alias)
		}
	}
}

// nextDue returns when the catalog next needs a round.
func (c *catalog) nextDue() time.Time {
	due := nextRefresh()
	for _, t := range c.tables() {
		due = t.nextDue(due)
	}
	return due
}
