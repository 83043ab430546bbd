package nodes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	defaultImageSize = 10 * mib
	// maxListedImages is the default of the kubelet's --node-status-max-images.
	maxListedImages = 50
)

// Image is a container image in the simulated registry.
type Image struct {
	SizeBytes int64         // default 10 MiB
	PullTime  time.Duration // a pull takes this long, to succeed or to fail
	Missing   bool          // every pull fails
	Secret    string        // a pull fails unless the pod names this pull secret
	Commands  []string      // what a pod may name as its command; any other is a StartError
}

// download is a pull in progress, shared by the containers that need the image.
type download struct {
	doneAt  time.Time
	size    int64
	failure string
}

func (f *Fleet) image(name string) Image {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.images[name]
}

// obtainImage reports whether the container's image is on the disk, and pulls it if not.
func (k *kubelet) obtainImage(pod *corev1.Pod, c *container) bool {
	name := qualified(c.spec.Image)
	if _, present := k.disk[name]; !present && c.pulling == nil {
		if k.downloads[name] == nil {
			k.downloads[name] = k.beginDownload(pod, c.spec.Image)
		}
		c.pulling = k.downloads[name]
	}
	k.finishDownloads()
	if _, present := k.disk[name]; present {
		c.pulling = nil
		return true
	}
	if !k.alarm.passed(c.pulling.doneAt) {
		return false
	}
	// A real kubelet alternates between the two reasons.
	if c.backOff == 0 {
		c.wait("ErrImagePull", fmt.Sprintf("failed to pull and unpack image %q: %s", name, c.pulling.failure))
	} else {
		c.wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: %s", c.spec.Image, c.pulling.failure))
	}
	c.pulling, c.backOff = nil, min(max(2*c.backOff, firstBackOff), lastBackOff)
	c.retryAt = time.Now().Add(c.backOff)
	return false
}

func (k *kubelet) beginDownload(pod *corev1.Pod, name string) *download {
	image := k.fleet.image(qualified(name))
	d := &download{doneAt: time.Now().Add(image.PullTime), size: cmp.Or(image.SizeBytes, defaultImageSize)}
	switch {
	case image.Missing:
		d.failure = "not found"
	case image.Secret != "" && !slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: image.Secret}):
		d.failure = "pull access denied"
	}
	pull := Pull{name, k.instance.ID, k.instance.State, time.Now(), d.failure != ""}
	k.fleet.locked(func() { k.fleet.pulls = append(k.fleet.pulls, pull) })
	return d
}

func (k *kubelet) finishDownloads() {
	for name, d := range k.downloads {
		if k.alarm.passed(d.doneAt) {
			delete(k.downloads, name)
			if d.failure == "" {
				k.disk[name] = d.size
			}
		}
	}
}

// listImages returns the largest images, as a Node's status has them.
func (k *kubelet) listImages() []corev1.ContainerImage {
	var images []corev1.ContainerImage
	for name, size := range k.disk {
		images = append(images, corev1.ContainerImage{Names: slices.Compact([]string{digestOf(name), name}), SizeBytes: size})
	}
	slices.SortFunc(images, func(a, b corev1.ContainerImage) int {
		return cmp.Or(cmp.Compare(b.SizeBytes, a.SizeBytes), slices.Compare(a.Names, b.Names))
	})
	return images[:min(len(images), maxListedImages)]
}

// qualified spells an image's name as containerd does: docker.io/library/nginx:latest.
func qualified(name string) string {
	switch first, _, nested := strings.Cut(name, "/"); {
	case !nested:
		name = "docker.io/library/" + name
	case !strings.ContainsAny(first, ".:") && first != "localhost":
		name = "docker.io/" + name
	}
	if !strings.Contains(path.Base(name), ":") {
		name += ":latest"
	}
	return name
}

// digestOf returns the name by digest of the image with this qualified name.
func digestOf(name string) string {
	if strings.Contains(name, "@") {
		return name
	}
	return fmt.Sprintf("%s@sha256:%x", name[:strings.LastIndex(name, ":")], sha256.Sum256([]byte(name)))
}
