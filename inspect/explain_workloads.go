package inspect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const maxManifestSize = 8 << 20

// Workload is a pod, or something that makes pods.
type Workload struct {
	Kind, Namespace, Name string
	Spec                  corev1.PodSpec
}

// manifest is as much of any object as it takes to find its pod.
type manifest struct {
	Kind     string            `json:"kind"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     json.RawMessage   `json:"spec"`
	Items    []manifest        `json:"items"`
}

// ReadWorkloads returns the pods and pod templates in YAML or JSON manifests.
// Other objects, such as a Deployment's Service, are passed over.
func ReadWorkloads(in io.Reader) ([]Workload, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxManifestSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxManifestSize {
		return nil, errors.New("the file is larger than 8 MiB")
	}
	var workloads []Workload
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), len(data)); ; {
		var document manifest
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, m := range append(document.Items, document) {
			spec, err := podSpecIn(m.Spec)
			if err != nil {
				return nil, fmt.Errorf("%s %s: %w", m.Kind, m.Metadata.Name, err)
			}
			if len(spec.Containers) > 0 {
				workloads = append(workloads, Workload{cmp.Or(m.Kind, "Pod"), m.Metadata.Namespace, cmp.Or(m.Metadata.Name, m.Metadata.GenerateName), spec})
			}
		}
	}
	if len(workloads) == 0 {
		return nil, errors.New("the file holds no Pod, nor a workload with a pod template")
	}
	return workloads, nil
}

// podSpecIn follows the nesting of a CronJob, of any controller with a template, or of a Pod.
func podSpecIn(raw json.RawMessage) (spec corev1.PodSpec, err error) {
	var outer struct {
		Template    manifest        `json:"template"`
		JobTemplate manifest        `json:"jobTemplate"`
		Containers  json.RawMessage `json:"containers"`
	}
	// An object of another kind may use these names for something else.
	_ = json.Unmarshal(raw, &outer)
	switch {
	case outer.JobTemplate.Spec != nil:
		return podSpecIn(outer.JobTemplate.Spec)
	case outer.Template.Spec != nil:
		return podSpecIn(outer.Template.Spec)
	case outer.Containers != nil:
		err = json.Unmarshal(raw, &spec)
	}
	return spec, err
}
