package simulator_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	sim "github.com/warmscaler/warmscaler/simulator"
)

type versionsInput = ec2.DescribeLaunchTemplateVersionsInput

func TestLaunchTemplateVersions(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Spec: &sim.LaunchSpec{}})
	w.AddLaunchTemplate("web", sim.LaunchSpec{})
	w.AddLaunchTemplate("web", sim.LaunchSpec{})
	w.SetDefaultVersion("web", 2)
	id := w.describe().LaunchTemplate.LaunchTemplateId
	for _, tc := range []struct {
		in   versionsInput
		want []int64
		code string
	}{
		{in: versionsInput{LaunchTemplateId: id}, want: []int64{1, 2, 3}},
		{in: versionsInput{LaunchTemplateName: web, Versions: []string{"$Latest", "1"}}, want: []int64{1, 3}},
		{in: versionsInput{Versions: []string{"$Default"}}, want: []int64{2, 1}},
		{in: versionsInput{Versions: []string{"1"}}, code: "MissingParameter"},
		{in: versionsInput{LaunchTemplateId: id, LaunchTemplateName: web}, code: "InvalidParameterCombination"},
		{in: versionsInput{LaunchTemplateId: id, Versions: []string{"4"}}, code: "InvalidLaunchTemplateId.VersionNotFound"},
		{in: versionsInput{LaunchTemplateId: web}, code: "InvalidLaunchTemplateId.NotFound"},
		{in: versionsInput{LaunchTemplateName: id}, code: "InvalidLaunchTemplateName.NotFoundException"},
	} {
		out, err := w.ec2.DescribeLaunchTemplateVersions(t.Context(), &tc.in)
		if tc.code != "" {
			refused(t, err, tc.code)
			continue
		}
		succeeds(t, err)
		equal(t, "versions", each(out.LaunchTemplateVersions, func(v ec2types.LaunchTemplateVersion) int64 { return *v.VersionNumber }), tc.want)
	}
	template := must(w.ec2.DescribeLaunchTemplates(t.Context(), &ec2.DescribeLaunchTemplatesInput{LaunchTemplateIds: []string{*id}})).LaunchTemplates[0]
	equal(t, "default and latest", []int64{*template.DefaultVersionNumber, *template.LatestVersionNumber}, []int64{2, 3})
}

func TestLaunchTemplateData(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Spec: &sim.LaunchSpec{
		ImageID: "resolve:ssm:/node", UserData: "hi", Spot: true, CoreCount: 1, Requirements: &sim.Requirements{VCPUs: sim.Between(2, 2), Allowed: []string{"m5.*"}},
		BlockDevices:      []sim.BlockDevice{{Name: "/dev/xvdb", SizeGiB: 80}, {Name: "/dev/sdf", NoDevice: true}},
		NetworkInterfaces: []sim.NetworkInterface{{Type: "efa"}},
	}})
	w.SetImageAlias("/node", sim.ImageBottlerocket)
	for resolve, image := range map[bool]string{false: "resolve:ssm:/node", true: sim.ImageBottlerocket} {
		d := must(w.ec2.DescribeLaunchTemplateVersions(t.Context(), &versionsInput{LaunchTemplateName: web, ResolveAlias: &resolve})).LaunchTemplateVersions[0].LaunchTemplateData
		equal(t, "data", []any{
			*d.ImageId, *d.UserData, string(d.InstanceMarketOptions.MarketType), *d.CpuOptions.CoreCount, d.InstanceRequirements.AllowedInstanceTypes,
			*d.BlockDeviceMappings[0].Ebs.VolumeSize, *d.BlockDeviceMappings[1].NoDevice, *d.NetworkInterfaces[0].InterfaceType,
		}, []any{image, "aGk=", "spot", int32(1), []string{"m5.*"}, int32(80), "", "efa"})
	}
	succeeds(t, w.resize(1))
	w.settle()
	in := w.Instance(first)
	equal(t, "launched", []any{in.ImageID, in.Type, in.RootVolumeGiB, in.DataVolumeGiB}, []any{sim.ImageBottlerocket, "m5.large", 2, 80})
}

func TestImagesAndZones(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	w.AddImage(sim.Image{ID: "ami-off", Disabled: true})
	images := must(w.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{ImageIds: []string{sim.ImageAL2023Arm, "ami-off"}})).Images
	equal(t, "images", []any{len(images), string(images[0].Architecture), *images[0].RootDeviceName, *images[0].BlockDeviceMappings[0].Ebs.VolumeSize},
		[]any{1, "arm64", "/dev/xvda", int32(20)})
	refused(t, failure(w.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{ImageIds: []string{"ami-gone"}})), "InvalidAMIID.NotFound")

	zone := must(w.ec2.DescribeAvailabilityZones(t.Context(), &ec2.DescribeAvailabilityZonesInput{})).AvailabilityZones[1]
	equal(t, "zone", *zone.ZoneName+" "+*zone.ZoneId, "us-east-1b use1-az2")
}

func TestInstanceTypes(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	types := must(w.ec2.DescribeInstanceTypes(t.Context(), &ec2.DescribeInstanceTypesInput{
		InstanceTypes: []ec2types.InstanceType{"g4dn.xlarge", "inf1.xlarge", "p4d.24xlarge"},
	})).InstanceTypes
	g4dn, inf1, p4d := types[0], types[1], types[2]
	equal(t, "g4dn.xlarge", []any{
		*g4dn.VCpuInfo.DefaultVCpus, *g4dn.MemoryInfo.SizeInMiB, *g4dn.GpuInfo.Gpus[0].Name, *g4dn.InstanceStorageInfo.Disks[0].SizeInGB,
		*g4dn.NetworkInfo.Ipv4AddressesPerInterface, *g4dn.EbsInfo.MaximumEbsAttachments, string(g4dn.ProcessorInfo.SupportedArchitectures[0]),
	}, []any{int32(4), int64(16384), "T4", int64(125), int32(10), int32(25), "x86_64"})
	equal(t, "inf1.xlarge", []int32{*inf1.NeuronInfo.NeuronDevices[0].CoreInfo.Count, *inf1.InferenceAcceleratorInfo.Accelerators[0].Count}, []int32{4, 1})
	equal(t, "p4d.24xlarge", []int{len(p4d.NetworkInfo.NetworkCards), int(*p4d.NetworkInfo.EfaInfo.MaximumEfaInterfaces)}, []int{4, 4})
	refused(t, failure(w.ec2.DescribeInstanceTypes(t.Context(), &ec2.DescribeInstanceTypesInput{
		InstanceTypes: []ec2types.InstanceType{"m5.large", "m5.huge"},
	})), "InvalidInstanceType")
}

func TestTypesFromRequirements(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{})
	out := must(w.ec2.GetInstanceTypesFromInstanceRequirements(t.Context(), &ec2.GetInstanceTypesFromInstanceRequirementsInput{
		ArchitectureTypes: []ec2types.ArchitectureType{"x86_64"}, VirtualizationTypes: []ec2types.VirtualizationType{"hvm"},
		InstanceRequirements: &ec2types.InstanceRequirementsRequest{
			VCpuCount: &ec2types.VCpuCountRangeRequest{Min: aws.Int32(2), Max: aws.Int32(2)}, MemoryMiB: &ec2types.MemoryMiBRequest{Min: aws.Int32(8192)},
			CpuManufacturers: []ec2types.CpuManufacturer{"intel"}, ExcludedInstanceTypes: []string{"r*"}, LocalStorage: "excluded",
		},
	}))
	equal(t, "types", each(out.InstanceTypes, func(i ec2types.InstanceTypeInfoFromInstanceRequirements) string { return *i.InstanceType }),
		[]string{"m5.large", "m6i.large"})
}

func TestLaunchTimeMovesWithEachStartAndAttachTimeDoesNot(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Pool: sim.FixedPool(sim.PoolStopped, 1)})
	w.clock.Advance(time.Hour)
	succeeds(t, w.resize(1))
	w.settle()
	ids := []string{first, "i-unknown"}
	found := must(w.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: aws.String("instance-id"), Values: ids}}})).Reservations
	in := found[0].Instances[0]
	equal(t, "instance", []any{len(found), string(in.State.Name), in.LaunchTime.Sub(*in.NetworkInterfaces[0].Attachment.AttachTime)}, []any{1, "running", time.Hour})
	refused(t, failure(w.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: ids})), "InvalidInstanceID.NotFound")
}

func TestNodegroup(t *testing.T) {
	account := sim.New(sim.Options{})
	account.AddNodegroup(sim.Nodegroup{Name: "web", Labels: map[string]string{"team": "a"}, Taints: []sim.Taint{{Key: "gpu", Effect: "NO_SCHEDULE"}}})
	client := eks.NewFromConfig(sdkConfig(account))
	n := must(client.DescribeNodegroup(t.Context(), &eks.DescribeNodegroupInput{ClusterName: aws.String(sim.ClusterName), NodegroupName: web})).Nodegroup
	equal(t, "node group", []string{n.Labels["team"], string(n.Taints[0].Effect), string(n.Status)}, []string{"a", "NO_SCHEDULE", "ACTIVE"})
	refused(t, failure(client.DescribeNodegroup(t.Context(), &eks.DescribeNodegroupInput{ClusterName: web, NodegroupName: web})), "ResourceNotFoundException")
}
