package cloud

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// InstancesByHostName finds instances by their private DNS names. A name that
// instances in several networks share is missing from the result.
func (c *Client) InstancesByHostName(ctx context.Context, names []string) (map[string]InstanceID, error) {
	found, shared := map[string]InstanceID{}, map[string]bool{}
	for chunk := range slices.Chunk(names, valuesPerFilter) {
		in := &ec2.DescribeInstancesInput{Filters: []types.Filter{{Name: aws.String("private-dns-name"), Values: chunk}}}
		err := eachPage(Urgent(ctx), ec2.NewDescribeInstancesPaginator(c.ec2, in), func(page *ec2.DescribeInstancesOutput) {
			for _, reservation := range page.Reservations {
				for _, i := range reservation.Instances {
					name := aws.ToString(i.PrivateDnsName)
					shared[name] = found[name] != ""
					found[name] = InstanceID(aws.ToString(i.InstanceId))
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(found, func(name string, _ InstanceID) bool { return shared[name] })
	return found, nil
}
