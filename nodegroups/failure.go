package nodegroups

import (
	"strings"
	"time"
)

// Failure is a launch that AWS could not make.
type Failure struct {
	Code FailureCode
	// Message is AWS's own.
	Message string
	At      time.Time
}

// FailureCode classes a Failure. Cluster Autoscaler makes it a metric label,
// so the set is small.
type FailureCode string

// The failure codes.
const (
	NoCapacity      FailureCode = "InsufficientCapacity"
	NoSpotCapacity  FailureCode = "SpotUnavailable"
	QuotaExceeded   FailureCode = "QuotaExceeded"
	SubnetFull      FailureCode = "SubnetFull"
	BadLaunch       FailureCode = "InvalidLaunchSettings"
	HookAbandoned   FailureCode = "LaunchHookAbandoned"
	LaunchSuspended FailureCode = "LaunchSuspended"
	LaunchFailed    FailureCode = "LaunchFailed"
)

// OutOfResources reports whether the settings are fine and something has run out.
func (c FailureCode) OutOfResources() bool {
	return c == NoCapacity || c == NoSpotCapacity || c == QuotaExceeded || c == SubnetFull
}

// An activity has no error code, only text. The first match wins.
var failureTexts = []struct {
	code      FailureCode
	fragments []string
}{
	{HookAbandoned, []string{"lifecycle action"}},
	{QuotaExceeded, []string{"limitexceeded", "maxspotinstancecountexceeded", "max spot instance count", "vcpu limit", "are already running", "quota"}},
	{SubnetFull, []string{"insufficientfreeaddresses", "not enough free addresses"}},
	{NoSpotCapacity, []string{"no spot capacity", "spotmaxpricetoolow", "spot request fulfillment price", "spot instances. unfulfillable", "spot instances. insufficient"}},
	{NoCapacity, []string{"insufficientinstancecapacity", "do not have sufficient", "unfulfillablecapacity", "unable to fulfill capacity", "insufficient capacity"}},
	{BadLaunch, []string{"does not exist", "not supported", "client error on launch", "launch template", "invalid", "not authorized"}},
}

func newFailure(message string, at time.Time) *Failure {
	text := strings.ToLower(message)
	for _, class := range failureTexts {
		for _, fragment := range class.fragments {
			if strings.Contains(text, fragment) {
				return &Failure{Code: class.code, Message: message, At: at}
			}
		}
	}
	return &Failure{Code: LaunchFailed, Message: message, At: at}
}
