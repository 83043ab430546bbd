package simulator

import (
	"cmp"
	"strings"
	"sync"
)

// The built-in images. Their ids and dates are invented; their names, owners and
// volumes follow the EKS-optimized images.
const (
	ImageAL2023       = "ami-0a2023000000000a1"
	ImageAL2023Arm    = "ami-0a2023000000000a2"
	ImageAL2023NVIDIA = "ami-0a2023000000000a3"
	ImageAL2          = "ami-0a2000000000000a1"
	ImageBottlerocket = "ami-0b0000000000000a1"
)

const defaultRootDevice = "/dev/xvda"

// Image is a machine image.
type Image struct {
	ID, Name, Description string
	Owner                 string        // default Account
	Architecture          string        // default x86_64
	Platform              string        // "windows", or empty
	RootDevice            string        // default /dev/xvda
	BlockDevices          []BlockDevice // default a root volume of 20 GiB
	Disabled              bool
}

var builtInImages = sync.OnceValue(func() map[string]Image {
	const eks, bottlerocket = "602401143452", "092701018921"
	images := map[string]Image{}
	for _, image := range []Image{
		{ID: ImageAL2023, Owner: eks, Name: "amazon-eks-node-al2023-x86_64-standard-1.34-v20260101"},
		{ID: ImageAL2023Arm, Owner: eks, Name: "amazon-eks-node-al2023-arm64-standard-1.34-v20260101", Architecture: "arm64"},
		{ID: ImageAL2023NVIDIA, Owner: eks, Name: "amazon-eks-node-al2023-x86_64-nvidia-1.34-v20260101"},
		{ID: ImageAL2, Owner: eks, Name: "amazon-eks-node-1.32-v20251101"},
		{
			ID: ImageBottlerocket, Owner: bottlerocket, Name: "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-0123abcd",
			BlockDevices: []BlockDevice{{Name: defaultRootDevice, SizeGiB: 2}, {Name: "/dev/xvdb", SizeGiB: 20}},
		},
	} {
		images[image.ID] = image.withDefaults()
	}
	return images
})

func (i Image) withDefaults() Image {
	i.Owner = cmp.Or(i.Owner, Account)
	i.Architecture = cmp.Or(i.Architecture, "x86_64")
	i.RootDevice = cmp.Or(i.RootDevice, defaultRootDevice)
	if i.BlockDevices == nil {
		i.BlockDevices = []BlockDevice{{Name: i.RootDevice, SizeGiB: 20}}
	}
	return i
}

// AddImage adds or replaces an image.
func (a *AWS) AddImage(image Image) {
	a.lock()
	defer a.unlock()
	a.images[image.ID] = image.withDefaults()
}

// DeleteImage deregisters an image, so that launches from it fail.
func (a *AWS) DeleteImage(id string) {
	a.lock()
	defer a.unlock()
	delete(a.images, id)
}

// SetImageAlias makes resolve:ssm:PARAMETER stand for an image.
func (a *AWS) SetImageAlias(parameter, imageID string) {
	a.lock()
	defer a.unlock()
	a.parameters[parameter] = imageID
}

// resolveImage returns the image that an alias stands for, and anything else as it is.
func (c *catalogue) resolveImage(id string) string {
	if parameter, isAlias := strings.CutPrefix(id, "resolve:ssm:"); isAlias {
		return cmp.Or(c.parameters[parameter], id)
	}
	return id
}
