# Where `make image` pushes, as REGISTRY/REPOSITORY[:TAG]. If empty, it writes IMAGE_FILE.
IMAGE ?=
IMAGE_FILE ?= dist/warmscaler-image.tar
IMAGE_ARCHS ?= amd64 arm64

# The tag that the chart asks for by default.
image_tag = $(shell sed -n 's/^appVersion: //p' charts/warmscaler/Chart.yaml)
image_binaries = $(IMAGE_ARCHS:%=dist/warmscaler-linux-%)

.PHONY: install image test-image always

install: ## Install the warmscaler command into GOBIN
	go install $(build_flags) ./cmd/warmscaler

image: $(image_binaries) ## Build the image; IMAGE=REGISTRY/REPOSITORY pushes it
	go -C hack/image run . -tag '$(image_tag)' \
		$(if $(IMAGE),-push '$(IMAGE)',-file '$(if $(filter /%,$(firstword $(IMAGE_FILE))),,$(CURDIR)/)$(IMAGE_FILE)') \
		$(image_binaries:%=../../%)

test-image: ## Test the image builder
	go -C hack/image test .

dist/warmscaler-linux-%: always
	CGO_ENABLED=0 GOOS=linux GOARCH=$* go build $(build_flags) -trimpath -ldflags='-s -w' -o $@ ./cmd/warmscaler
