package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

var errModified = errors.New("the object has been modified; please apply your changes to the latest version and try again")

// now has the API's resolution of one second.
func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

func (t *table) get(key types.NamespacedName) (object, error) {
	if obj, ok := t.objects[key]; ok {
		return obj, nil
	}
	return nil, apierrors.NewNotFound(t.resource, key.Name)
}

func (t *table) create(obj object) (object, error) {
	if prefix := obj.GetGenerateName(); obj.GetName() == "" && prefix != "" {
		obj.SetName(fmt.Sprintf("%.58s%s", prefix, rand.String(5)))
	}
	if err := t.validate(obj); err != nil {
		return nil, err
	}
	if _, taken := t.objects[keyOf(obj)]; taken {
		return nil, apierrors.NewAlreadyExists(t.resource, obj.GetName())
	}
	if obj.GetUID() == "" {
		obj.SetUID(uuid.NewUUID())
	}
	if obj.GetCreationTimestamp().Time.IsZero() {
		obj.SetCreationTimestamp(now())
	}
	if pod, ok := obj.(*corev1.Pod); ok {
		if pod.Status.Phase == "" {
			pod.Status.Phase = corev1.PodPending
		}
		if pod.Spec.TerminationGracePeriodSeconds == nil {
			pod.Spec.TerminationGracePeriodSeconds = ptr.To[int64](corev1.DefaultTerminationGracePeriodSeconds)
		}
	}
	t.commit(nil, obj)
	return obj, nil
}

func (t *table) validate(obj object) error {
	// Only the parts of the metadata that a client fills from outside input.
	checked := &metav1.ObjectMeta{
		Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(), Finalizers: obj.GetFinalizers(),
	}
	return t.invalid(obj, validation.ValidateObjectMeta(checked, false, validation.NameIsDNSSubdomain, field.NewPath("metadata")))
}

func (t *table) invalid(obj object, faults field.ErrorList) error {
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: t.resource.Group, Kind: t.resource.Resource}, obj.GetName(), faults)
}

func (t *table) update(obj object, subresource string) (object, error) {
	old, err := t.get(keyOf(obj))
	if err != nil {
		return nil, err
	}
	if err := t.checkPreconditions(old, obj.GetUID(), obj.GetResourceVersion()); err != nil {
		return nil, err
	}
	if subresource == "status" {
		copyField(obj, old, "Spec")
	} else {
		copyField(obj, old, "Status")
	}
	obj.SetUID(old.GetUID())
	obj.SetResourceVersion(old.GetResourceVersion())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	if err := t.validate(obj); err != nil {
		return nil, err
	}
	if old.GetDeletionTimestamp() != nil {
		added := validation.ValidateNoNewFinalizers(obj.GetFinalizers(), old.GetFinalizers(), field.NewPath("metadata", "finalizers"))
		if err := t.invalid(obj, added); err != nil {
			return nil, err
		}
	}
	t.replace(old, obj)
	return obj, nil
}

// replace stores obj in place of old, or removes both if nothing holds the
// deletion back any more. A write that changes nothing leaves no trace.
func (t *table) replace(old, obj object) {
	switch {
	case obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 && ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) == 0:
		t.commit(old, nil)
	case !equality.Semantic.DeepEqual(old, obj):
		t.commit(old, obj)
	}
}

func copyField(to, from object, name string) {
	if target := reflect.ValueOf(to).Elem().FieldByName(name); target.IsValid() {
		target.Set(reflect.ValueOf(from).Elem().FieldByName(name))
	}
}

func (t *table) checkPreconditions(obj object, uid types.UID, resourceVersion string) error {
	if uid != "" && uid != obj.GetUID() {
		return apierrors.NewConflict(t.resource, obj.GetName(),
			fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s)", uid, obj.GetUID()))
	}
	if resourceVersion != "" && resourceVersion != obj.GetResourceVersion() {
		return apierrors.NewConflict(t.resource, obj.GetName(), errModified)
	}
	return nil
}

func (t *table) patch(key types.NamespacedName, kind types.PatchType, patch []byte, subresource string) (object, error) {
	old, err := t.get(key)
	if err != nil {
		return nil, err
	}
	patched, err := applyPatch(old, kind, patch)
	if err != nil {
		return nil, t.invalid(old, field.ErrorList{field.Invalid(field.NewPath("patch"), string(patch), err.Error())})
	}
	obj := as[object](reflect.New(reflect.TypeOf(old).Elem()).Interface())
	if err := json.Unmarshal(patched, obj); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	// In a patch the API server takes another UID as an edit, not as a precondition.
	if stale := obj.GetResourceVersion() != old.GetResourceVersion(); !stale && obj.GetUID() != old.GetUID() {
		return nil, t.invalid(old, validation.ValidateImmutableField(obj.GetUID(), old.GetUID(), field.NewPath("metadata", "uid")))
	}
	return t.update(obj, subresource)
}

func applyPatch(obj object, kind types.PatchType, patch []byte) ([]byte, error) {
	original, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	switch kind {
	case types.MergePatchType:
		return jsonpatch.MergePatch(original, patch)
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(original, patch, obj)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return operations.Apply(original)
	default:
		return nil, fmt.Errorf("%s is not simulated", kind)
	}
}

func (t *table) delete(key types.NamespacedName, options metav1.DeleteOptions) error {
	obj, err := t.get(key)
	if err != nil {
		return err
	}
	if p := options.Preconditions; p != nil {
		if err := t.checkPreconditions(obj, ptr.Deref(p.UID, ""), ptr.Deref(p.ResourceVersion, "")); err != nil {
			return err
		}
	}
	t.beginDeletion(obj, options.GracePeriodSeconds)
	return nil
}

// beginDeletion marks the object as deleted. A repeat can only shorten its grace period.
func (t *table) beginDeletion(old object, requestedGrace *int64) {
	var grace int64
	if pod, ok := old.(*corev1.Pod); ok && pod.Spec.NodeName != "" && !Finished(pod) {
		grace = ptr.Deref(requestedGrace, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
	}
	began := now().Time
	if deadline := old.GetDeletionTimestamp(); deadline != nil {
		granted := ptr.Deref(old.GetDeletionGracePeriodSeconds(), 0)
		began, grace = deadline.Add(-time.Duration(granted)*time.Second), min(grace, granted)
	}
	obj := clone(old)
	obj.SetDeletionTimestamp(&metav1.Time{Time: began.Add(time.Duration(grace) * time.Second)})
	obj.SetDeletionGracePeriodSeconds(&grace)
	t.replace(old, obj)
}
