package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/nodegroups"
)

// releaseRounds bounds the chase after instances that keep arriving at a hook.
const releaseRounds = 5

// Remove takes our hooks off a group and returns their names. The instances that
// they hold carry on. No Keeper may be running, or it will put them back.
func Remove(ctx context.Context, client *cloud.Client, g *nodegroups.Group) (removed []string, err error) {
	present, err := client.Hooks(ctx, g.Name)
	if err != nil {
		return nil, err
	}
	nothing := wish{usersHook: g.Settings.Termination.Hook}
	for _, hook := range nothing.plan(present).remove {
		if err := remove(ctx, client, g.Name, hook); err != nil {
			return removed, err
		}
		removed = append(removed, hook.Name)
	}
	return removed, nil
}

// remove deletes a hook. AWS ends the open actions of a terminating hook with
// CONTINUE, but those of a launching hook with ABANDON, which terminates.
func remove(ctx context.Context, client *cloud.Client, group string, hook cloud.Hook) error {
	for round, again := 0, hook.Transition == cloud.OnLaunch; again && round < releaseRounds; round++ {
		var err error
		if again, err = releaseLaunches(ctx, client, group, hook.Name); err != nil {
			return fmt.Errorf("release the instances that %s holds: %w", hook.Name, err)
		}
	}
	return client.DeleteHook(ctx, group, hook.Name)
}

// releaseLaunches completes the hook's open actions, and reports whether there were any.
func releaseLaunches(ctx context.Context, client *cloud.Client, group, hook string) (found bool, err error) {
	instances, err := readInstances(cloud.Urgent(ctx), client, group)
	if err != nil {
		return false, err
	}
	for _, i := range instances {
		// Not only those listed as waiting: the listing may lag.
		if i.State.Settled() || i.State.Terminating() {
			continue
		}
		err := client.CompleteAction(ctx, cloud.Action{Group: group, Hook: hook, Instance: i.ID})
		if err != nil && !errors.Is(err, cloud.ErrNoAction) {
			return false, err
		}
		found = found || err == nil
	}
	return found, nil
}

func readInstances(ctx context.Context, client *cloud.Client, group string) ([]cloud.Instance, error) {
	groups, err := client.GroupsByName(ctx, group)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	if groups[0].WarmPool == nil {
		return groups[0].Instances, nil
	}
	pooled, err := client.WarmPoolInstances(ctx, group)
	return slices.Concat(groups[0].Instances, pooled), err
}
