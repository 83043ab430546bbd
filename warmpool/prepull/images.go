package prepull

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/distribution/reference"
)

const (
	// maxImages is as many as a kubelet reports by default.
	maxImages = 50
	// forgetAfter spans a weekly job's gap.
	forgetAfter = 8 * 24 * time.Hour
	// unpackedFactor turns the compressed size that containerd reports into a
	// rough size on disk.
	unpackedFactor = 2
)

// Image is one that a group's pods have used. This is the stored form.
type Image struct {
	Name  string    `json:"name"`
	Bytes int64     `json:"bytes"`
	Used  time.Time `json:"used"`
}

// canonical gives every spelling of an image one name, as the runtime does:
// "redis" is "docker.io/library/redis:latest". Text that names no image is
// left as it is, for the kubelet to refuse.
func canonical(image string) string {
	ref, err := reference.ParseDockerRef(image)
	if err != nil {
		return image
	}
	return ref.String()
}

// Choose returns the images to pull, each once: all that were asked for by
// name, and as many of the known ones as fit in budget bytes beside them.
func Choose(asked []string, known []Image, budget int64) (named, learned []string) {
	taken := map[string]bool{}
	for _, image := range asked {
		if name := canonical(image); !taken[name] {
			taken[name] = true
			named = append(named, image)
		}
	}
	for _, image := range known {
		if taken[image.Name] {
			budget -= image.Bytes * unpackedFactor
		}
	}
	for _, image := range known {
		if size := image.Bytes * unpackedFactor; !taken[image.Name] && size <= budget {
			budget -= size
			learned = append(learned, image.Name)
		}
	}
	return named, learned
}

// merge adds the images now in use, given with their sizes, to those known. The
// most recently used come first, and among them the largest. Nothing is
// forgotten while nothing is in use, so a group that has been empty for a month
// still knows its images.
func merge(known []Image, inUse map[string]int64, now time.Time) []Image {
	if len(inUse) == 0 {
		return known
	}
	hour := now.UTC().Truncate(time.Hour) // An image in steady use causes one write an hour.
	images := map[string]Image{}
	for _, image := range known {
		if now.Sub(image.Used) < forgetAfter {
			images[image.Name] = image
		}
	}
	for name, size := range inUse {
		if !images[name].Used.Equal(hour) {
			images[name] = Image{Name: name, Bytes: size, Used: hour}
		}
	}
	sorted := slices.SortedFunc(maps.Values(images), func(a, b Image) int {
		return cmp.Or(b.Used.Compare(a.Used), cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
	return sorted[:min(len(sorted), maxImages)]
}
