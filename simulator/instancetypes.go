package simulator

import (
	"bytes"
	_ "embed" // for the built-in catalogue
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"sync"
)

// builtInTypesJSON holds figures recorded by https://github.com/getmoto/moto (Apache-2.0).
//
//go:embed instancetypes.json
var builtInTypesJSON []byte

// InstanceType is an entry of DescribeInstanceTypes.
type InstanceType struct {
	Name                 string `json:"InstanceType" xml:"instanceType"`
	Hypervisor           string `xml:"hypervisor,omitempty"`
	BareMetal            bool   `xml:"bareMetal"`
	HibernationSupported bool   `xml:"hibernationSupported"`
	MemoryInfo           Memory `xml:"memoryInfo"`
	VCPUInfo             struct {
		DefaultVCPUs          int `xml:"defaultVCpus"`
		DefaultCores          int `xml:"defaultCores"`
		DefaultThreadsPerCore int `xml:"defaultThreadsPerCore"`
	} `xml:"vCpuInfo"`
	ProcessorInfo struct {
		SupportedArchitectures []string `xml:"supportedArchitectures>item"`
		Manufacturer           string   `xml:"manufacturer,omitempty"`
	} `xml:"processorInfo"`
	NetworkInfo NetworkInfo `xml:"networkInfo"`
	EBSInfo     struct {
		MaximumEBSAttachments int    `xml:"maximumEbsAttachments,omitempty"`
		AttachmentLimitType   string `xml:"attachmentLimitType,omitempty"`
	} `xml:"ebsInfo"`
	InstanceStorageSupported bool             `xml:"instanceStorageSupported"`
	InstanceStorageInfo      *InstanceStorage `xml:"instanceStorageInfo"`
	GPUInfo                  *GPUInfo         `xml:"gpuInfo"`
	NeuronInfo               *NeuronInfo      `xml:"neuronInfo"`
	InferenceAcceleratorInfo *InferenceInfo   `xml:"inferenceAcceleratorInfo"`
}

// Memory is an amount of memory.
type Memory struct {
	SizeInMiB int `xml:"sizeInMiB"`
}

// NetworkInfo is an instance type's networking.
type NetworkInfo struct {
	MaximumNetworkInterfaces  int  `xml:"maximumNetworkInterfaces"`
	MaximumNetworkCards       int  `xml:"maximumNetworkCards"`
	DefaultNetworkCardIndex   int  `xml:"defaultNetworkCardIndex"`
	IPv4AddressesPerInterface int  `xml:"ipv4AddressesPerInterface"`
	IPv6AddressesPerInterface int  `xml:"ipv6AddressesPerInterface"`
	EFASupported              bool `xml:"efaSupported"`
	EFAInfo                   *struct {
		MaximumEFAInterfaces int `xml:"maximumEfaInterfaces"`
	} `xml:"efaInfo"`
	NetworkCards []struct {
		NetworkCardIndex         int `xml:"networkCardIndex"`
		MaximumNetworkInterfaces int `xml:"maximumNetworkInterfaces"`
	} `xml:"networkCards>item"`
}

// InstanceStorage is an instance type's local disks.
type InstanceStorage struct {
	TotalSizeInGB int    `xml:"totalSizeInGB"`
	NVMeSupport   string `xml:"nvmeSupport"`
	Disks         []struct {
		Count    int    `xml:"count"`
		SizeInGB int    `xml:"sizeInGB"`
		Type     string `xml:"type"`
	} `xml:"disks>item"`
}

// Accelerator is one kind of GPU or machine-learning device in an instance type.
type Accelerator struct {
	Name             string  `xml:"name"`
	Manufacturer     string  `xml:"manufacturer,omitempty"`
	Count            int     `xml:"count"`
	LogicalGPUCount  int     `xml:"logicalGpuCount,omitempty"`
	GPUPartitionSize float64 `xml:"gpuPartitionSize,omitempty"`
	MemoryInfo       Memory  `xml:"memoryInfo"`
	CoreInfo         *struct {
		Count   int `xml:"count"`
		Version int `xml:"version"`
	} `xml:"coreInfo"`
}

// GPUInfo is an instance type's GPUs.
type GPUInfo struct {
	GPUs                []Accelerator `xml:"gpus>item"`
	TotalGPUMemoryInMiB int           `xml:"totalGpuMemoryInMiB"`
}

// NeuronInfo is an instance type's Inferentia or Trainium devices.
type NeuronInfo struct {
	NeuronDevices []Accelerator `xml:"neuronDevices>item"`
}

// InferenceInfo is the older description of Inferentia devices.
type InferenceInfo struct {
	Accelerators []Accelerator `xml:"accelerators>member"`
}

// ReadInstanceTypes reads the JSON that `aws ec2 describe-instance-types` prints.
func ReadInstanceTypes(r io.Reader) ([]InstanceType, error) {
	var document struct{ InstanceTypes []InstanceType }
	if err := json.NewDecoder(r).Decode(&document); err != nil {
		return nil, fmt.Errorf("read instance types: %w", err)
	}
	return document.InstanceTypes, nil
}

var builtInTypes = sync.OnceValue(func() map[string]InstanceType {
	types, err := ReadInstanceTypes(bytes.NewReader(builtInTypesJSON))
	if err != nil {
		panic(err)
	}
	return withTypes(map[string]InstanceType{}, types)
})

func withTypes(known map[string]InstanceType, more []InstanceType) map[string]InstanceType {
	known = maps.Clone(known)
	for _, t := range more {
		known[t.Name] = t
	}
	return known
}

// AddInstanceTypes adds or replaces instance types.
func (a *AWS) AddInstanceTypes(types ...InstanceType) {
	a.lock()
	defer a.unlock()
	a.types = withTypes(a.types, types)
}

// InstanceType returns the figures of an instance type.
func (a *AWS) InstanceType(name string) InstanceType {
	a.lock()
	defer a.unlock()
	return mustFind(a.types, "instance type", name)
}
