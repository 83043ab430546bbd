package cloud

import (
	"context"
	"errors"
	"net/http"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// attemptTimeout turns a hung connection into a retry.
const attemptTimeout = 10 * time.Second

type (
	urgentKey struct{}
	doubtKey  struct{}
)

// Urgent puts the reads made with the returned context ahead of polls. It is
// for the read that comes just before a write; writes are always urgent.
func Urgent(ctx context.Context) context.Context {
	return context.WithValue(ctx, urgentKey{}, true)
}

// trackDoubt returns a flag that is set when any attempt ends without a clear
// refusal. The last error cannot tell: a lost reply may precede a throttled retry.
func trackDoubt(ctx context.Context) (context.Context, *bool) {
	doubt := new(bool)
	return context.WithValue(ctx, doubtKey{}, doubt), doubt
}

// pacer limits, times and counts every attempt at a call.
type pacer struct {
	limiters map[string]*limiter
	calls    *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newPacer(metrics prometheus.Registerer) *pacer {
	return &pacer{
		limiters: map[string]*limiter{
			// AWS publishes no figures for Auto Scaling or EKS, so these are
			// ceilings that throttling lowers. EC2's are its own.
			autoscaling.ServiceID: newLimiter(50, 400),
			eks.ServiceID:         newLimiter(10, 40),
			ec2.ServiceID:         newLimiter(20, 100),
		},
		calls: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "warmscaler_aws_requests_total",
			Help: "Requests to AWS, retries included, by action and result (ok, throttled, denied, refused, unanswered).",
		}, []string{"action", "result"}),
		seconds: promauto.With(metrics).NewHistogramVec(prometheus.HistogramOpts{
			Name: "warmscaler_aws_request_duration_seconds",
			Help: "Time that AWS took to answer, by action.",
		}, []string{"action"}),
	}
}

func (p *pacer) install(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("Pacer", p.attempt), "Retry", middleware.After)
}

func (p *pacer) attempt(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	service := awsmiddleware.GetServiceID(ctx)
	action := actionName(service, awsmiddleware.GetOperationName(ctx))

	// SQS has no limiter: its calls are long polls with deadlines of their own.
	limiter, attemptCtx := p.limiters[service], ctx
	if limiter != nil {
		if err := limiter.wait(ctx, ctx.Value(urgentKey{}) != nil); err != nil {
			return middleware.FinalizeOutput{}, middleware.Metadata{}, err
		}
		var cancel context.CancelFunc
		attemptCtx, cancel = context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
	}

	start := time.Now()
	out, metadata, err := next.HandleFinalize(attemptCtx, in)
	result := resultOf(err)
	p.seconds.WithLabelValues(action).Observe(time.Since(start).Seconds())
	p.calls.WithLabelValues(action, string(result)).Inc()

	if limiter != nil {
		limiter.adapt(result)
	}
	if doubt, ok := ctx.Value(doubtKey{}).(*bool); ok && result == unanswered {
		*doubt = true
	}
	if err != nil && attemptCtx.Err() != nil && ctx.Err() == nil {
		// The SDK would take our timeout for the caller's, and not retry.
		err = &smithyhttp.RequestSendError{Err: errors.New("no answer within " + attemptTimeout.String())}
	}
	return out, metadata, err
}

type result string

const (
	succeeded  result = "ok"
	throttled  result = "throttled"
	denied     result = "denied"
	refused    result = "refused"
	unanswered result = "unanswered"
)

func resultOf(err error) result {
	if err == nil {
		return succeeded
	}
	failure := newError(err)
	response, answered := errors.AsType[*smithyhttp.ResponseError](err)
	switch {
	case failure.throttled():
		return throttled
	case failure.denied():
		return denied
	case failure.Code != "" && answered && response.HTTPStatusCode() < http.StatusInternalServerError:
		return refused
	default:
		return unanswered
	}
}
