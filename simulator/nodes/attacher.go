package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/warmscaler/warmscaler/simulator/workload"
)

const attacherFinalizer = "external-attacher/ebs-csi-aws-com"

// attacher is the EBS CSI controller together with EC2's side of attachments.
type attacher struct {
	alarm alarm
	// holders has the instance that EC2 has each volume attached to, by PersistentVolume.
	holders    map[string]*host
	operations map[operation]time.Time // when each began
}

type operation struct {
	attachment types.UID
	detach     bool
}

func (f *Fleet) syncAttachments(ctx context.Context) error {
	attachments, _ := f.cache.attachments.List(labels.Everything())
	known := f.attacher.operations
	f.attacher.operations = map[operation]time.Time{}
	var errs []error
	for _, attachment := range attachments {
		h := f.named[attachment.Spec.NodeName]
		if attachment.Spec.Attacher != workload.EBSDriver || h == nil {
			continue
		}
		op := operation{attachment.UID, attachment.DeletionTimestamp != nil}
		began, ok := known[op]
		if !ok {
			began = time.Now()
		}
		f.attacher.operations[op] = began
		if op.detach {
			errs = append(errs, f.detach(ctx, attachment.DeepCopy(), h, began))
		} else {
			errs = append(errs, f.attach(ctx, attachment.DeepCopy(), h, began))
		}
	}
	return errors.Join(errs...)
}

func (f *Fleet) attach(ctx context.Context, attachment *storagev1.VolumeAttachment, h *host, began time.Time) error {
	api := f.client.StorageV1().VolumeAttachments()
	if !slices.Contains(attachment.Finalizers, attacherFinalizer) {
		attachment.Finalizers = append(attachment.Finalizers, attacherFinalizer)
		_, err := api.Update(ctx, attachment, metav1.UpdateOptions{})
		return err
	}
	if attachment.Status.Attached || h.goingDown() || h.terminated() || !f.attacher.alarm.passed(began.Add(h.machine.Attach)) {
		return nil
	}
	volume := ptr.Deref(attachment.Spec.Source.PersistentVolumeName, attachment.Name)
	switch holder := f.attacher.holders[volume]; {
	case holder == nil || holder == h || holder.terminated():
		f.attacher.holders[volume] = h
		attachment.Status = storagev1.VolumeAttachmentStatus{Attached: true}
	case attachment.Status.AttachError == nil:
		attachment.Status.AttachError = &storagev1.VolumeError{
			Time:    metav1.Now(),
			Message: fmt.Sprintf("VolumeInUse: %s is already attached to instance %s", volume, holder.instance.ID),
		}
	default:
		return nil
	}
	_, err := api.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	return err
}

// detach waits out a shutdown, because EC2 holds a detach until the guest is down.
func (f *Fleet) detach(ctx context.Context, attachment *storagev1.VolumeAttachment, h *host, began time.Time) error {
	i := slices.Index(attachment.Finalizers, attacherFinalizer)
	if i < 0 || h.goingDown() || !h.terminated() && !f.attacher.alarm.passed(began.Add(h.machine.Detach)) {
		return nil
	}
	if volume := ptr.Deref(attachment.Spec.Source.PersistentVolumeName, attachment.Name); f.attacher.holders[volume] == h {
		delete(f.attacher.holders, volume)
	}
	attachment.Finalizers = slices.Delete(attachment.Finalizers, i, i+1)
	_, err := f.client.StorageV1().VolumeAttachments().Update(ctx, attachment, metav1.UpdateOptions{})
	return err
}
