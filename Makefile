# Needs Rust and a C compiler. Test tools install themselves: see tests/kit/tools.sh.

CARGO ?= cargo
TARGET_DIR := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
TOOLS := tests/kit/tools.sh

# Cargo.toml is the source of the version. `make version` copies it, and a test compares the copies.
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
HOST = $(shell rustc --print host-tuple)
ARCHIVE := $(TARGET_DIR)/restamp-$(VERSION).oci.tar

# Tests mostly wait, so more can run at once than there are cores: this many binaries, with this
# many tests in each.
export TEST_BINARIES ?= 4
export RUST_TEST_THREADS ?= 4

SOAK_HISTORIES ?= 100000
SOAK_CHANGES ?= 1000
SOAK_WORKLOADS ?= 100
SOAK_FAULTS ?= 100

CONTROLLERS := ARGO_ROLLOUTS FLAGGER KRUISE FLUX ARGO_CD
PRESENT := $(strip $(foreach name,$(CONTROLLERS),$(if $($(name)_BIN),$(name))))

# Building the workspace's examples together with the binary reuses what the tests compiled.
BUILD_DEMO = $(CARGO) build --locked --workspace --bin restamp --example demo
DEMO = RESTAMP_BIN="$(TARGET_DIR)/debug/restamp" "$(TARGET_DIR)/debug/examples/demo"

.PHONY: help demo playground picture test simulate test-scale lint soak e2e test-flux-argo test-controllers bench image push version control-plane

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: control-plane ## Watch restamp work on a throwaway control plane
	$(BUILD_DEMO)
	@$(DEMO) $(ARGS)

playground: control-plane ## Keep such a cluster up, with an example application to break
	$(BUILD_DEMO)
	@$(DEMO) --playground

picture: control-plane ## Break that application, and draw what the commands print for the README
	$(BUILD_DEMO)
	@$(DEMO) --picture docs/first-pod.svg

test: control-plane ## Run the unit, property and integration tests; ARGS go to cargo test
	$(if $(ARGS),$(CARGO) test --workspace --locked $(ARGS),CARGO="$(CARGO)" tests/kit/suite.sh)

simulate: ## Run the seeded simulation; SIMULATION_SEED=N repeats one history
	$(CARGO) test --workspace --locked --test simulation $(ARGS)

lint: ## Check formatting, and run clippy, shellcheck and actionlint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	shellcheck=$$($(TOOLS) shellcheck) && \
		find . \( -name target -o -name .git \) -prune -o -type f \( -name '*.sh' -o -perm -u+x \) \
		-exec awk 'FNR == 1 && (FILENAME ~ /\.sh$$/ || /^#!.*sh$$/) { print FILENAME }' {} + | xargs "$$shellcheck"
	actionlint=$$($(TOOLS) actionlint) && "$$actionlint" .github/workflows/*.y*ml

soak: control-plane ## Run the fault-injection soak at full size, on a fresh seed; SOAK_SEED=N repeats a run
	seed=$${SOAK_SEED:-$$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')} && echo "SOAK_SEED=$$seed" && \
		SOAK_SEED=$$seed SOAK_CHANGES=$(SOAK_CHANGES) SOAK_WORKLOADS=$(SOAK_WORKLOADS) SOAK_FAULTS=$(SOAK_FAULTS) \
		$(CARGO) test --workspace --locked --test soak -- --nocapture $(ARGS)
	first=$${SIMULATION_FIRST:-$$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')} && echo "SIMULATION_FIRST=$$first" && \
		$(MAKE) simulate SIMULATION_FIRST=$$first SIMULATION_HISTORIES=$(SOAK_HISTORIES) ARGS=--release

test-scale: control-plane ## Test changes to 100 and 250 readers, and one to 200 namespaces
	$(CARGO) test --workspace --locked --test pacing --test scale -- --ignored --nocapture $(ARGS)

e2e: control-plane image ## Test the image with real pods, on a node in a virtual machine
	RESTAMP_IMAGE="$(ARCHIVE)" $(CARGO) test --workspace --locked --test e2e -- --ignored $(ARGS)

test-flux-argo: control-plane ## Test against the apply and diff code of Flux and Argo CD
	cd tests/gitops/flux-argo && test -z "$$(gofmt -l .)" && go vet -gcflags="all=-N -l -dwarf=false" ./...
	$(CARGO) test --workspace --locked --test gitops -- --ignored $(ARGS)

test-controllers: control-plane ## Test beside the real controllers that variables name; see tests/controllers/main.rs
	@$(foreach name,$(filter-out $(PRESENT),$(CONTROLLERS)),echo 'not run: $(name)_BIN is not set';)
	@test -n "$(PRESENT)"
	$(CARGO) test --workspace --locked --test controllers -- --ignored \
		$$(printf '%s:: ' $(PRESENT) | tr '[:upper:]' '[:lower:]') $(ARGS)

bench: control-plane ## Measure a release build, or the binary that RESTAMP_BIN names
	$(CARGO) build --locked --release --workspace --bin restamp --example bench
	RESTAMP_BIN="$${RESTAMP_BIN:-$(TARGET_DIR)/release/restamp}" "$(TARGET_DIR)/release/examples/bench" $(ARGS)

image: ## Build the container image as an OCI archive, with no container engine
	RUSTFLAGS="-C target-feature=+crt-static" $(CARGO) build --locked --release --bin restamp --target $(HOST)
	manifests/image.sh "$(TARGET_DIR)/$(HOST)/release/restamp" $(VERSION) "$(ARCHIVE)"

push: image ## Push that image to REPOSITORY, tagged with the version; ARGS go to oras
	@test -n "$(REPOSITORY)" || { echo 'name a repository: make push REPOSITORY=registry.example/restamp' >&2; exit 1; }
	oras=$$($(TOOLS) oras) && "$$oras" cp --from-oci-layout "$(ARCHIVE):$(VERSION)" "$(REPOSITORY):$(VERSION)" $(ARGS)

version: ## Copy Cargo.toml's version to Cargo.lock, the chart and the base
	$(CARGO) update --workspace
	sed -i -E 's/^(version|appVersion): .*/\1: $(VERSION)/' manifests/chart/Chart.yaml
	sed -i -E 's/(image: "restamp:)[^"]*/\1$(VERSION)/' manifests/base/deployment.yaml

control-plane:
	@$(TOOLS) etcd kube-apiserver kube-controller-manager kubectl >/dev/null
