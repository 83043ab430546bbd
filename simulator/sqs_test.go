package simulator_test

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	sim "github.com/warmscaler/warmscaler/simulator"
)

func TestQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := sim.New(sim.Options{})
		client, url := sqs.NewFromConfig(sdkConfig(account)), aws.String(sim.QueueURL)
		poll := &sqs.ReceiveMessageInput{QueueUrl: url, MaxNumberOfMessages: 10, WaitTimeSeconds: 20}
		receive := func() []sqstypes.Message { return must(client.ReceiveMessage(t.Context(), poll)).Messages }
		refused(t, failure(client.ReceiveMessage(t.Context(), poll)), "QueueDoesNotExist")

		account.EnableQueue()
		account.SendMessage("one")
		account.SendMessage("two")
		start := time.Now()
		must(client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: url, ReceiptHandle: receive()[0].ReceiptHandle}))
		equal(t, "while hidden", len(receive()), 0)
		again := receive()[0]
		equal(t, "delivered again", []any{*again.Body, time.Since(start)}, []any{"two", 30 * time.Second})
		must(client.DeleteMessageBatch(t.Context(), &sqs.DeleteMessageBatchInput{
			QueueUrl: url, Entries: []sqstypes.DeleteMessageBatchRequestEntry{{Id: aws.String("a"), ReceiptHandle: again.ReceiptHandle}},
		}))
		equal(t, "left", account.Messages(), nil)
	})
}

func TestEvents(t *testing.T) {
	w := newWorld(t, sim.Switches{}, sim.Group{Desired: 1, Hooks: []sim.Hook{drainHook}})
	w.EnableQueue()
	w.InterruptSpot(first)
	succeeds(t, w.terminate(first, true))
	w.clock.Advance(time.Hour)
	equal(t, "events", each(w.Messages(), func(body string) string {
		var event struct {
			Type   string `json:"detail-type"`
			Detail map[string]string
		}
		succeeds(t, json.Unmarshal([]byte(body), &event))
		return event.Type + ": " + event.Detail["instance-action"] + event.Detail["Destination"] + event.Detail["state"]
	}), []string{
		"EC2 Spot Instance Interruption Warning: terminate",
		"EC2 Instance-terminate Lifecycle Action: EC2",
		"EC2 Instance State-change Notification: shutting-down",
		"EC2 Instance State-change Notification: terminated",
	})
}
