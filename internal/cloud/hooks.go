package cloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/sirupsen/logrus"
)

// ErrNoAction means that the hook does not hold the instance: its action is
// over or has yet to begin, or the instance waits for another hook.
var ErrNoAction = errors.New("the hook does not hold the instance")

// Transition is the moment at which a hook holds instances.
type Transition string

// The transitions.
const (
	OnLaunch    Transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
	OnTerminate Transition = "autoscaling:EC2_INSTANCE_TERMINATING"
)

// HookResult says how a lifecycle action ends.
type HookResult string

// The results.
const (
	Continue HookResult = "CONTINUE"
	Abandon  HookResult = "ABANDON"
)

// Hook is a lifecycle hook.
type Hook struct {
	Name       string
	Transition Transition
	// Timeout is how long an action lasts without a heartbeat. It then ends
	// with DefaultResult.
	Timeout       time.Duration
	DefaultResult HookResult
}

// Cap returns the longest that heartbeats can make an action last.
func (h Hook) Cap() time.Duration { return min(100*h.Timeout, 48*time.Hour) }

// Action is one hook's hold on one instance.
type Action struct {
	Group, Hook string
	Instance    InstanceID
}

// Hooks returns a group's lifecycle hooks.
func (c *Client) Hooks(ctx context.Context, group string) ([]Hook, error) {
	out, err := c.autoscaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err != nil {
		return nil, classify(err)
	}
	hooks := make([]Hook, len(out.LifecycleHooks))
	for i, h := range out.LifecycleHooks {
		hooks[i] = Hook{
			Name:          aws.ToString(h.LifecycleHookName),
			Transition:    Transition(aws.ToString(h.LifecycleTransition)),
			Timeout:       time.Duration(toInt(h.HeartbeatTimeout)) * time.Second,
			DefaultResult: HookResult(aws.ToString(h.DefaultResult)),
		}
	}
	return hooks, nil
}

// PutHook creates a hook, or overwrites the one of that name.
func (c *Client) PutHook(ctx context.Context, group string, hook Hook) error {
	return c.write(ctx, "PutLifecycleHook", logrus.Fields{"group": group, "hook": hook.Name}, func(ctx context.Context) error {
		_, err := c.autoscaling.PutLifecycleHook(ctx, &autoscaling.PutLifecycleHookInput{
			AutoScalingGroupName: &group,
			LifecycleHookName:    &hook.Name,
			LifecycleTransition:  aws.String(string(hook.Transition)),
			HeartbeatTimeout:     aws.Int32(int32(hook.Timeout.Seconds())),
			DefaultResult:        aws.String(string(hook.DefaultResult)),
		})
		return err
	})
}

// DeleteHook deletes a hook, if it exists. AWS abandons the instances that a
// launching hook still holds.
func (c *Client) DeleteHook(ctx context.Context, group, name string) error {
	err := c.write(ctx, "DeleteLifecycleHook", logrus.Fields{"group": group, "hook": name}, func(ctx context.Context) error {
		_, err := c.autoscaling.DeleteLifecycleHook(ctx, &autoscaling.DeleteLifecycleHookInput{
			AutoScalingGroupName: &group,
			LifecycleHookName:    &name,
		})
		return err
	})
	if says(err, "No Lifecycle Hook found") {
		return nil
	}
	return err
}

// Heartbeat restarts an action's timeout, or fails with [ErrNoAction].
func (c *Client) Heartbeat(ctx context.Context, a Action) error {
	return c.writeAction(ctx, "RecordLifecycleActionHeartbeat", a, func(ctx context.Context) error {
		_, err := c.autoscaling.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
			AutoScalingGroupName: &a.Group,
			LifecycleHookName:    &a.Hook,
			InstanceId:           aws.String(string(a.Instance)),
		})
		return err
	})
}

// CompleteAction ends an action with CONTINUE, or fails with [ErrNoAction].
func (c *Client) CompleteAction(ctx context.Context, a Action) error {
	return c.writeAction(ctx, "CompleteLifecycleAction", a, func(ctx context.Context) error {
		_, err := c.autoscaling.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName:  &a.Group,
			LifecycleHookName:     &a.Hook,
			InstanceId:            aws.String(string(a.Instance)),
			LifecycleActionResult: aws.String(string(Continue)),
		})
		return err
	})
}

func (c *Client) writeAction(ctx context.Context, name string, a Action, call func(context.Context) error) error {
	err := c.write(ctx, name, logrus.Fields{"group": a.Group, "hook": a.Hook, "instance": a.Instance}, call)
	if says(err, "No active Lifecycle Action") || says(err, "No Lifecycle Hook found") {
		return fmt.Errorf("%w: %w", ErrNoAction, err)
	}
	return err
}
