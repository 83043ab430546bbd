package simulator

import (
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// QueueURL names the one queue. The SDK sends it as a parameter and never dials it.
const QueueURL = "http://127.0.0.1/" + Account + "/events"

// longPollStep is how often a long poll looks again. Nothing could wake it,
// because events happen only when somebody looks.
const longPollStep = 25 * time.Millisecond

type queue struct {
	enabled  bool
	messages []*queued
}

type queued struct {
	message
	hiddenUntil time.Time
}

type message struct {
	ID                             string `json:"MessageId"`
	ReceiptHandle, Body, MD5OfBody string
}

// EnableQueue creates the queue, routes lifecycle, Spot and state-change events
// to it as EventBridge would, and returns QueueURL.
func (a *AWS) EnableQueue() string {
	a.lock()
	defer a.unlock()
	a.queue.enabled = true
	return QueueURL
}

// SendMessage puts any body on the queue.
func (a *AWS) SendMessage(body string) {
	a.lock()
	defer a.unlock()
	a.enqueue([]byte(body))
}

// Messages returns the bodies that have not been deleted, hidden ones included.
func (a *AWS) Messages() []string {
	a.lock()
	defer a.unlock()
	return convert(a.queue.messages, func(m *queued) string { return m.Body })
}

func (a *AWS) enqueue(body []byte) {
	sum := fmt.Sprintf("%x", md5.Sum(body))
	a.queue.messages = append(a.queue.messages, &queued{message: message{ID: a.newUUID(), Body: string(body), MD5OfBody: sum}})
}

// publish sends an event about an instance in EventBridge's envelope.
func (a *AWS) publish(source, detailType string, in *instance, detail map[string]string) {
	if !a.queue.enabled {
		return
	}
	resource := a.groupARN(in.Group)
	if source == "aws.ec2" {
		resource = fmt.Sprintf("arn:aws:ec2:%s:%s:instance/%s", a.region, Account, in.ID)
	}
	body, err := json.Marshal(map[string]any{
		"version": "0", "id": a.newUUID(), "detail-type": detailType, "source": source, "account": Account,
		"time": a.now.UTC().Format(time.RFC3339), "region": a.region, "resources": []string{resource}, "detail": detail,
	})
	if err != nil {
		panic(err) // Strings always marshal.
	}
	a.enqueue(body)
}

func (a *AWS) publishAction(in *instance, act *action, origin, destination string) {
	detailType := "EC2 Instance-launch Lifecycle Action"
	if act.Transition == TerminatingHook {
		detailType = "EC2 Instance-terminate Lifecycle Action"
	}
	detail := map[string]string{
		"LifecycleActionToken": act.Token, "AutoScalingGroupName": in.Group, "LifecycleHookName": act.Hook,
		"EC2InstanceId": in.ID, "LifecycleTransition": string(act.Transition), "Origin": origin, "Destination": destination,
	}
	if act.hook.Metadata != "" {
		detail["NotificationMetadata"] = act.hook.Metadata
	}
	a.publish("aws.autoscaling", detailType, in, detail)
}

// queueRequest is the union of the parameters of the SQS actions.
type queueRequest struct {
	QueueURL                                                string
	MaxNumberOfMessages, WaitTimeSeconds, VisibilityTimeout int
	ReceiptHandle                                           string
	Entries                                                 []batchEntry
}

type batchEntry struct {
	ID            string `json:"Id"`
	ReceiptHandle string `json:",omitempty"`
}

func (a *AWS) serveQueue(ctx context.Context, action string, body []byte) (any, error) {
	r := queueRequest{MaxNumberOfMessages: 1, VisibilityTimeout: 30}
	if err := json.Unmarshal(body, &r); err != nil {
		return nil, refuse("InvalidParameterValue", "%v", err)
	}
	a.lock()
	exists := a.queue.enabled && r.QueueURL == QueueURL
	a.unlock()
	switch {
	case !exists:
		return nil, refuse("QueueDoesNotExist", "The specified queue does not exist.")
	case action == "ReceiveMessage":
		return a.receiveMessages(ctx, r)
	case action == "DeleteMessage":
		a.deleteMessage(r.ReceiptHandle)
		return noResult{}, nil
	case action == "DeleteMessageBatch":
		return a.deleteMessages(r.Entries)
	}
	return nil, refuse("InvalidAction", "The simulator has no action %q.", action)
}

func (a *AWS) receiveMessages(ctx context.Context, r queueRequest) (any, error) {
	if !Between(1, 10).contains(r.MaxNumberOfMessages) || !Between(0, 20).contains(r.WaitTimeSeconds) {
		return nil, refuse("InvalidParameterValue", "MaxNumberOfMessages must be from 1 to 10, and WaitTimeSeconds from 0 to 20.")
	}
	deadline := time.Now().Add(time.Duration(r.WaitTimeSeconds) * time.Second)
	for {
		if found := a.takeMessages(r); len(found) > 0 || !time.Now().Before(deadline) {
			return struct {
				Messages []message `json:",omitempty"`
			}{found}, nil
		}
		if err := sleep(ctx, longPollStep); err != nil {
			return nil, err
		}
	}
}

func (a *AWS) takeMessages(r queueRequest) []message {
	a.lock()
	defer a.unlock()
	var found []message
	for _, m := range a.queue.messages {
		if len(found) < r.MaxNumberOfMessages && !a.now.Before(m.hiddenUntil) {
			m.ReceiptHandle, m.hiddenUntil = a.newUUID(), a.now.Add(time.Duration(r.VisibilityTimeout)*time.Second)
			found = append(found, m.message)
		}
	}
	return found
}

// deleteMessage succeeds and deletes nothing when the handle is not the latest.
func (a *AWS) deleteMessage(handle string) {
	a.lock()
	defer a.unlock()
	a.queue.messages = slices.DeleteFunc(a.queue.messages, func(m *queued) bool { return handle != "" && m.ReceiptHandle == handle })
}

func (a *AWS) deleteMessages(entries []batchEntry) (any, error) {
	switch {
	case len(entries) == 0:
		return nil, refuse("EmptyBatchRequest", "There should be at least one entry in the request.")
	case len(entries) > 10:
		return nil, refuse("TooManyEntriesInBatchRequest", "Maximum number of entries per request are 10.")
	}
	done := convert(entries, func(e batchEntry) batchEntry {
		a.deleteMessage(e.ReceiptHandle)
		return batchEntry{ID: e.ID}
	})
	return map[string][]batchEntry{"Successful": done, "Failed": {}}, nil
}
