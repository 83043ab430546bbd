package cloud

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// FailedLaunch is an attempt to launch an instance into service that failed.
type FailedLaunch struct {
	// At is when it failed, by AWS's clock.
	At      time.Time
	Message string
}

// LastFailedLaunch returns the latest failed launch among a group's hundred
// most recent activities, or the zero value. Pool refills do not count, nor do
// warm starts, after which AWS tries a cold launch.
func (c *Client) LastFailedLaunch(ctx context.Context, group string) (FailedLaunch, error) {
	out, err := c.autoscaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group})
	if err != nil {
		return FailedLaunch{}, classify(err)
	}
	var last FailedLaunch
	// Unfinished activities come first, so the order tells nothing.
	for _, a := range out.Activities {
		// An abandoned launch fails long after it starts, but EndTime is cut
		// to whole seconds.
		at := aws.ToTime(a.StartTime)
		if end := aws.ToTime(a.EndTime); end.After(at) {
			at = end
		}
		if isFailedColdLaunch(a) && at.After(last.At) {
			last = FailedLaunch{At: at, Message: aws.ToString(a.StatusMessage)}
		}
	}
	return last, nil
}

func isFailedColdLaunch(a types.Activity) bool {
	what, _, _ := strings.Cut(aws.ToString(a.Description), "Status Reason")
	if !strings.HasPrefix(what, "Launching") || strings.Contains(what, "warm pool") {
		return false
	}
	abandoned := a.StatusCode == types.ScalingActivityStatusCodeCancelled && strings.Contains(aws.ToString(a.StatusMessage), "Lifecycle Action")
	return abandoned || a.StatusCode == types.ScalingActivityStatusCodeFailed
}
