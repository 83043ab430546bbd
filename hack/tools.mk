# Development tools, pinned here so that none of them is in the product's go.mod.
# Each is installed on first use, and again when its version changes.

GOLANGCI_LINT_VERSION := 2.12.2
BUF_VERSION := 1.66.0
PROTOC_GEN_GO_VERSION := v1.36.12
PROTOC_GEN_GO_GRPC_VERSION := v1.6.2
KUBERNETES_VERSION := 1.34.3
ETCD_VERSION := 3.4.16
HELM_VERSION := 4.2.0

tools := .tools
golangci_lint := $(tools)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
# A shared cache gives findings the paths of another checkout, which no exclusion matches.
export GOLANGCI_LINT_CACHE := $(CURDIR)/$(tools)/lint-cache
buf := $(tools)/buf-$(BUF_VERSION)/bin/buf
protoc_bin := $(tools)/protoc-$(PROTOC_GEN_GO_VERSION)-$(PROTOC_GEN_GO_GRPC_VERSION)
protoc_plugins := $(protoc_bin)/protoc-gen-go $(protoc_bin)/protoc-gen-go-grpc

# A folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler and helm.
# A target that needs them names $(control_plane) as a prerequisite.
ifeq ($(KUBE_BIN),)
override KUBE_BIN := $(tools)/kube/bin
control_plane := $(tools)/kube/$(KUBERNETES_VERSION)-$(ETCD_VERSION)-$(HELM_VERSION)
endif

$(tools)/kube/$(KUBERNETES_VERSION)-$(ETCD_VERSION)-$(HELM_VERSION):
	hack/conda-install.sh $(tools)/kube kubernetes-server=$(KUBERNETES_VERSION) etcd=$(ETCD_VERSION) kubernetes-helm=$(HELM_VERSION)
	@touch $@

$(golangci_lint):
	hack/conda-install.sh $(@D:/bin=) golangci-lint=$(GOLANGCI_LINT_VERSION)

$(buf):
	hack/conda-install.sh $(@D:/bin=) buf=$(BUF_VERSION)

$(protoc_bin)/protoc-gen-go:
	GOBIN='$(CURDIR)/$(@D)' go install google.golang.org/protobuf/cmd/protoc-gen-go@$(PROTOC_GEN_GO_VERSION)

$(protoc_bin)/protoc-gen-go-grpc:
	GOBIN='$(CURDIR)/$(@D)' go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@$(PROTOC_GEN_GO_GRPC_VERSION)
