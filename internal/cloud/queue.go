package cloud

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/sirupsen/logrus"
)

const (
	longPoll        = 20 * time.Second
	messagesPerCall = 10
)

// Message is a message from an SQS queue.
type Message struct {
	Body    string
	receipt *string
}

// Receive waits up to 20 seconds for messages. Those that are not deleted come again.
func (c *Client) Receive(ctx context.Context, queueURL string) ([]Message, error) {
	ctx, cancel := context.WithTimeout(ctx, longPoll+attemptTimeout)
	defer cancel()
	out, err := c.sqs.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:            &queueURL,
		MaxNumberOfMessages: messagesPerCall,
		WaitTimeSeconds:     int32(longPoll.Seconds()),
	})
	if err != nil {
		return nil, classify(err)
	}
	messages := make([]Message, len(out.Messages))
	for i, m := range out.Messages {
		messages[i] = Message{Body: aws.ToString(m.Body), receipt: m.ReceiptHandle}
	}
	return messages, nil
}

// DeleteMessage takes a received message off its queue.
func (c *Client) DeleteMessage(ctx context.Context, queueURL string, m Message) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return c.write(ctx, "DeleteMessage", logrus.Fields{"queue": queueURL}, func(ctx context.Context) error {
		_, err := c.sqs.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: &queueURL, ReceiptHandle: m.receipt})
		return err
	})
}
