# One set of flags everywhere, so that Kubernetes' libraries compile once (and once more for -race).
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(GOFLAGS)) -trimpath
# With -trimpath, a shared cache would report findings under the paths of another checkout. This one outlasts a clean checkout.
export GOLANGCI_LINT_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nodegate/lint$(CURDIR)

VERSION   ?= $(shell sed -n 's/^appVersion: //p' charts/nodegate/Chart.yaml)
# A release has binaries for these, each on amd64 and arm64.
SYSTEMS   ?= linux darwin
# Where a release goes: the image and the chart to HOST/OWNER, and the files under the project's page.
REGISTRY  ?=
HOMEPAGE  ?= https://$(shell go list -m)
# The longest suites go first, so that the others run beside them.
LONGEST   = $(addprefix ./test/,e2e/upgrade/trouble e2e/upgrade e2e/chart e2e/drain e2e/gatekeeper e2e/recovery e2e/schedule e2e/gates e2e/compat faults)
# This suite has the whole server at work under the race detector. The others get it only when PACKAGES names them, to save time.
RACED     = ./test/e2e/operator
PACKAGES  ?=
# Without inlining and debug information the race detector's build takes a third less time.
RACE      ?= -race -gcflags=all='-l -dwarf=false'
BENCH     ?= .
LAB       ?= !long
FAULTS    ?= 1000
SEED      ?= 1
SCENARIOS ?= 500
SHARDS    ?= 6
TIMES     ?= 10
FUZZTIME  ?= 1m

LDFLAGS   = -s -w -X github.com/nodegate/nodegate/internal/cli.version=$(VERSION)
GENERATED = api/v1alpha1/zz_generated.deepcopy.go charts/nodegate/files/crds docs/reference
# Modules with code of their own; those under hack/tools only pin programs.
MODULES   = . $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod))
# The packages for which a template of go list prints something, by their directories.
list      = $(subst $(shell go list -m),.,$(shell go list -f '$(1)' ./...))
TESTED    = $(call list,{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}})
# The packages whose tests are Ginkgo's, the longest first.
SUITES    = $(LONGEST) $(filter-out $(LONGEST),$(call list,{{range .XTestImports}}{{if eq . "github.com/onsi/ginkgo/v2"}}{{$$.ImportPath}}{{end}}{{end}}))
# Everything outside test, whose suites start a cluster.
UNIT      = $(filter-out ./test/%,$(TESTED))
# Runs a pinned program, which it fetches first if need be.
TOOL      = go run ./hack/programs/cmd

# Trades memory for time in the compiler and the test clusters' control planes. The replicas under test keep the default.
demo test unit lint deflake faults oracle sweeps sabotages: export GOGC ?= 400

.PHONY: help build demo cluster-up cluster-down test test-on unit deflake fuzz faults oracle sweeps sabotages bench lint generate lab-up lab-down lab-test image dist releasable release dist-check

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' Makefile

build: ## Build bin/nodegate
	go build -ldflags '$(LDFLAGS)' -o bin/nodegate ./cmd/nodegate

demo: ## Show the main job on a local cluster; needs neither root nor Docker
	@echo "Compiling; the first time takes a few minutes."
	@go run ./hack/demo

cluster-up: build ## Start that cluster and leave it up; its kubeconfig is .work/kubeconfig
	@go build -o bin/cluster ./hack/cluster
	@bin/cluster up

cluster-down: ## Stop it
	@go run ./hack/cluster down

test: ## Unit tests and the suites on a real control plane (PACKAGES=./drain/... RACE=)
	@$(TOOL) fetch
	CGO_ENABLED=$(if $(RACE),1,0) go test $(RACE) -p 4 -vet=off -timeout 30m $(or $(PACKAGES),$(RACED) $(UNIT))
	$(if $(PACKAGES),,go test -p 4 -vet=off -timeout 30m $(LONGEST) $(filter-out $(LONGEST) $(RACED) $(UNIT),$(TESTED)))
	$(foreach module,$(filter-out .,$(MODULES)),go test -C $(module) ./... &&) true

test-on: ## The suites on another control plane, with no race detector (KUBERNETES=1.37)
	NODEGATE_KUBERNETES=$(or $(KUBERNETES),$(error name a minor, as in KUBERNETES=1.37)) $(MAKE) --no-print-directory test RACE= PACKAGES='$(SUITES) -count=1'

# Linking takes longer than the tests do, so the binaries are kept.
unit: ## The tests that need no cluster
	@$(TOOL) fetch
	@go test -count=1 -p 4 -vet=off -ldflags='-s -w' -o .work/unit/ $(UNIT)

deflake: ## All tests in random order, until one fails (TIMES=10)
	@$(TOOL) fetch
	@for round in $$(seq $(TIMES)); do \
	  echo "round $$round"; \
	  go test -vet=off -count 1 -shuffle on $(filter-out $(SUITES),$(TESTED)) && \
	  go test -vet=off -count 1 -p 5 -timeout 30m $(SUITES) -ginkgo.randomize-all || exit; \
	done

# Left unbounded, minimizing one large policy takes all the time that there is.
fuzz: ## Fuzz the parsers and the admission handlers, each in turn (FUZZTIME=1m)
	git grep -o '^func Fuzz[A-Za-z]*' | sed 's,/[^/]*:func , ,' | while read -r package target; do \
	  go test -vet=off -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x ./$$package || exit; \
	done

FAULT_SUITE = go test -vet=off -count 1 -v -timeout 6h ./test/faults -run TestFaults -ginkgo.v -ginkgo.timeout=6h

# The build comes first, so that the shards do not each compile nodegate.
faults: build ## Inject random faults into runs (FAULTS=1000 SEED=1 SHARDS=6)
	@$(TOOL) fetch
	NODEGATE_FAULTS=$(FAULTS) NODEGATE_FAULT_SEED=$(SEED) NODEGATE_FAULT_SHARDS=$(SHARDS) $(FAULT_SUITE) -ginkgo.label-filter=random

oracle: ## Hold the forecast to the real scheduler (SCENARIOS=500 SEED=1)
	@$(TOOL) fetch
	NODEGATE_SCENARIOS=$(SCENARIOS) NODEGATE_SCENARIO_SEED=$(SEED) go test -vet=off -count 1 -v -timeout 2h ./test/e2e/impact -ginkgo.v -ginkgo.timeout=2h

sweeps: ## Kill the controller at each write of a run
	$(FAULT_SUITE) -ginkgo.label-filter=sweep

sabotages: ## Break nodegate on purpose, and show that the observer objects
	$(FAULT_SUITE) -ginkgo.label-filter=sabotage

bench: ## Benchmarks beside their baselines (BENCH=pattern)
	go test -p 1 -run '^$$' -bench '$(BENCH)' -timeout 4h $(or $(PACKAGES),./...)

lint: ## golangci-lint, go vet, helm lint, and that generated files are current
	$(foreach module,$(MODULES),$(TOOL) -C $(module) golangci-lint run ./... &&) true
	go vet -tags lab,dist ./...
	$(TOOL) helm lint --strict --kube-version 1.34.3 charts/nodegate
	go mod tidy -diff
	@rm -rf .work/generated && mkdir -p .work/generated && tar -cf - $(GENERATED) | tar -xf - -C .work/generated
	@$(MAKE) --no-print-directory generate
	@for path in $(GENERATED); do diff -ru .work/generated/$$path $$path || { echo "$$path was stale: commit the new one"; exit 1; }; done

generate: ## Write the deep copies, the CRDs and docs/reference
	$(TOOL) controller-gen object crd paths=./api/... output:crd:dir=charts/nodegate/files/crds
	go run ./hack/reference

lab-up: ## Start real kubeadm nodes (root); the kubeconfig is .work/lab/kubeconfig
	go run ./hack/lab up

lab-down: ## Stop them
	go run ./hack/lab down

lab-test: ## Upgrade real kubeadm nodes (root; LAB=label, see docs/lab.md)
	go test -tags lab -vet=off -count 1 -v -timeout 90m ./test/lab/suite -ginkgo.v -ginkgo.timeout=90m -ginkgo.label-filter='$(LAB)'

image: ## Write dist/nodegate-image.tar, with no Docker daemon
	go run ./hack/image/cmd -version $(VERSION) -o dist/nodegate-image.tar

# The chart is packaged from a copy, since only a release knows where its image is.
dist: ## Write a release's files to dist/, and publish nothing (SYSTEMS=linux)
	rm -rf dist .work/release && mkdir -p .work/release
	go run ./hack/image/cmd -version $(VERSION) -arch amd64,arm64 -source $(HOMEPAGE) $(if $(REGISTRY),-repository $(REGISTRY)/nodegate) -o dist/nodegate-image.tar
	cp -R charts/nodegate .work/release/chart
	$(if $(REGISTRY),sed '/# No image is published/d; s|^  repository: nodegate$$|  repository: $(REGISTRY)/nodegate|' charts/nodegate/values.yaml > .work/release/chart/values.yaml)
	$(TOOL) helm package .work/release/chart --version $(VERSION) --app-version $(VERSION) --destination dist
	VERSION=$(VERSION) SYSTEMS='$(SYSTEMS)' HOMEPAGE=$(HOMEPAGE) $(TOOL) goreleaser release $(or $(GORELEASER_FLAGS),--snapshot)
	cd .work/release/goreleaser && cp *.tar.gz *.spdx.json SHA256SUMS krew/nodegate.yaml ../../../dist

releasable:
	@test -n '$(REGISTRY)' || { echo 'name a registry, as in REGISTRY=registry.example.com/platform'; exit 1; } >&2
	@git tag --points-at HEAD | grep -qxF 'v$(VERSION)' || { echo 'this commit does not have the tag v$(VERSION)'; exit 1; } >&2
	@for key in version appVersion; do \
	  grep -qxF "$$key: $(VERSION)" charts/nodegate/Chart.yaml || { echo "the $$key in charts/nodegate/Chart.yaml is not $(VERSION)"; exit 1; } >&2; \
	done
	@test -z "$$(git status --porcelain)" || { echo 'the checkout has changes that are not committed'; exit 1; } >&2

# The chart goes last, so that it never names an image that is missing. From a tar file, crane would push one architecture only.
release: export GORELEASER_CURRENT_TAG = v$(VERSION)
release: GORELEASER_FLAGS = --skip=publish
release: releasable dist ## From a version tag, write dist/ and push the image and the chart (REGISTRY=HOST/OWNER)
	mkdir .work/release/image && tar -xf dist/nodegate-image.tar -C .work/release/image
	$(TOOL) crane push .work/release/image $(REGISTRY)/nodegate:$(VERSION)
	$(TOOL) helm push dist/nodegate-$(VERSION).tgz oci://$(REGISTRY)/charts

dist-check: ## Rehearse a release of the last commit on loopback, and install from it (SYSTEMS=linux)
	SYSTEMS='$(SYSTEMS)' go test -tags dist -vet=off -count 1 -v -timeout 1h ./test/dist
