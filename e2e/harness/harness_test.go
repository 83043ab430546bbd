//go:build e2e

package harness_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/warmscaler/warmscaler/e2e/harness"
	"github.com/warmscaler/warmscaler/simulator"
	"github.com/warmscaler/warmscaler/simulator/workload"
)

func TestControlPlane(t *testing.T) {
	c := harness.New(t, harness.Options{})

	// The real controllers and the simulated nodes move a volume between them.
	c.AWS.AddGroup(simulator.Group{Name: "workers", Desired: 2})
	c.Create(workload.CSINodePlugin())
	c.Create(workload.WithVolumes(workload.StatefulSet("db", 1, nil), "us-east-1a")...)
	from := c.AwaitPods("db", 1)[0].Spec.NodeName
	_, err := c.Client.CoreV1().Nodes().Patch(t.Context(), from, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	c.Check(err)
	c.DeletePods("db")
	to := c.AwaitPods("db", 1)[0].Spec.NodeName
	attachments, err := c.Client.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
	c.Check(err)
	if to == from || len(attachments.Items) != 1 || attachments.Items[0].Spec.NodeName != to {
		t.Errorf("the pod moved from %s to %s, with attachments %v", from, to, attachments.Items)
	}

	// RBAC is in force.
	config, err := clientcmd.BuildConfigFromFlags("", c.KubeconfigFor(corev1.NamespaceDefault, "default"))
	c.Check(err)
	if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("an account with no role listing Nodes: got %v, want Forbidden", err)
	}
}
