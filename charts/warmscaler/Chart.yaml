apiVersion: v2
name: warmscaler
description: Cluster Autoscaler for AWS, with exact node templates, warm pools and volume-safe termination.
type: application
version: 0.1.0-dev
# `make image` gives the image this tag.
appVersion: 0.1.0-dev
kubeVersion: ">=1.30.0-0"
keywords: [autoscaling, aws, cluster-autoscaler, warm-pools]
