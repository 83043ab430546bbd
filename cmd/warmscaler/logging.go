package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"
)

// configureLog sets up the log and routes client-go's and gRPC's into it.
func configureLog(log *logrus.Logger, level, format string) error {
	parsed, err := logrus.ParseLevel(strings.TrimSpace(level))
	if err != nil {
		return fmt.Errorf("--log-level=%q: use debug, info, warn or error", level)
	}
	log.SetLevel(parsed)

	switch strings.ToLower(strings.TrimSpace(format)) {
	case "text":
		log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true})
	case "json":
		log.SetFormatter(&logrus.JSONFormatter{})
	default:
		return fmt.Errorf("--log-format=%q: use text or json", format)
	}

	kubernetes := log.WithField("source", "client-go")
	klog.SetLogger(funcr.New(func(_, line string) {
		// Only a line that is not an error has a level.
		if strings.HasPrefix(line, `"level"=`) {
			kubernetes.Debug(line)
		} else {
			kubernetes.Warn(line)
		}
	}, funcr.Options{}))
	// gRPC writes its errors to the writer for warnings too.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, lineLogger{log.WithField("source", "grpc")}, io.Discard))
	return nil
}

// lineLogger logs each write as a warning.
type lineLogger struct{ log logrus.FieldLogger }

func (l lineLogger) Write(line []byte) (int, error) {
	l.log.Warn(strings.TrimSpace(string(line)))
	return len(line), nil
}
