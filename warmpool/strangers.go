package warmpool

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warmscaler/warmscaler/internal/cloud"
	"github.com/warmscaler/warmscaler/internal/cluster"
)

const (
	// newcomerFor is how long a Node can be ahead of the snapshot. An older one
	// that the snapshot does not know is in none of our groups.
	newcomerFor = time.Minute
	// askAgainAfter paces the questions about a fenced Node whose instance has
	// left our groups. It is longer than a dead Node stays Ready.
	askAgainAfter = time.Minute
)

// resourceName matches the host names that EC2 makes from an instance's id.
var resourceName = regexp.MustCompile(`^i-[0-9a-f]{8,17}\b`)

// stranger is what AWS has said about a Node that the snapshot could not
// place. It belongs to that Node's pass.
type stranger struct {
	uid types.UID
	// id is the instance, where the Node has no provider id to say so.
	id       cloud.InstanceID
	searched bool

	unlistedSince, askedAt time.Time
	membership             cloud.Membership
}

// place finds the instance behind a Node. A Node can register before the next
// poll shows its instance, and the fence cannot wait for that: AWS is asked.
// The state is empty if nothing is known, and notInAnyGroup if AWS knows of none.
func (c *controller) place(ctx context.Context, node *corev1.Node) (view, error) {
	id, err := c.identify(ctx, node)
	if id == "" {
		return view{node: node}, err
	}
	v, _ := c.observe(id)
	v.node = node
	if v.group != nil {
		if node.Spec.ProviderID != "" {
			c.forgetStranger(node.Name)
		}
		return v, nil
	}
	if !isFenced(node) && !c.isNewcomer(node) {
		return v, nil
	}

	s := c.strangerOf(node)
	if s.worthAsking(node) {
		if s.membership, err = c.Lookups.Membership(ctx, id); err != nil {
			return v, fmt.Errorf("look up instance %s: %w", id, err)
		}
		s.askedAt = time.Now()
		s.membership.State = cmp.Or(s.membership.State, notInAnyGroup)
		c.Fleet.Watch(s.membership.Group)
	}
	if time.Since(s.askedAt) < askAgainAfter {
		v.group, v.state = c.Fleet.Snapshot().Group(s.membership.Group), s.membership.State
	}
	return v, nil
}

// notInAnyGroup stands for the state of an instance that a user has detached.
const notInAnyGroup cloud.LifecycleState = "Detached"

func (s *stranger) worthAsking(node *corev1.Node) bool {
	if !isFenced(node) {
		return s.askedAt.IsZero()
	}
	return cluster.IsReady(node) && time.Since(s.unlistedSince) >= askAgainAfter && time.Since(s.askedAt) >= askAgainAfter
}

// isNewcomer reports whether the Node could be of a pool instance not yet listed.
func (c *controller) isNewcomer(node *corev1.Node) bool {
	return time.Since(node.CreationTimestamp.Time) < newcomerFor && slices.ContainsFunc(c.Fleet.Snapshot().Groups(), runsPool)
}

// identify returns the Node's instance, or nothing. Where the kubelet leaves the
// provider id to the cloud controller, the Node is named after its instance.
func (c *controller) identify(ctx context.Context, node *corev1.Node) (cloud.InstanceID, error) {
	if node.Spec.ProviderID != "" {
		id, _ := cluster.InstanceOf(node)
		return id, nil
	}
	if id := resourceName.FindString(node.Name); id != "" {
		return cloud.InstanceID(id), nil
	}
	if !strings.HasPrefix(node.Name, "ip-") {
		return "", nil
	}
	s := c.strangerOf(node)
	if !s.searched && (isFenced(node) || c.isNewcomer(node)) {
		id, err := c.byHostName.Get(ctx, node.Name)
		if err != nil && !cloud.IsDenied(err) {
			return "", fmt.Errorf("find the Node's instance: %w", err)
		}
		s.id, s.searched = id, true
	}
	return s.id, nil
}

func (c *controller) strangerOf(node *corev1.Node) *stranger {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.strangers[node.Name]; s == nil || s.uid != node.UID {
		c.strangers[node.Name] = &stranger{uid: node.UID, unlistedSince: time.Now()}
	}
	return c.strangers[node.Name]
}

func (c *controller) forgetStranger(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.strangers, name)
}
