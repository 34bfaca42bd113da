# Every target installs what it needs from environment.yml into TOOLS, and touches nothing else.
TOOLS ?= .tools
PREFIX := $(abspath $(TOOLS))
OWN_PATH := $(PATH)
export PATH := $(PREFIX)/bin:$(PATH)
# Some versions of make look a bare command up on the PATH that they started with.
CARGO := $(PREFIX)/bin/cargo

.PHONY: bench dist help tools registry-tools manifests test-alerts test-oldest test-nodes test-install policies reference bindings build test demo lint

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-12s %s\n", $$1, $$2 }'

tools: ## Install Rust, etcd, Kubernetes and the rest (needs micromamba, mamba or conda)
	@tests/install-tools.sh environment.yml "$(PREFIX)"

# Always --workspace: any other selection resolves other features, and builds the dependencies a second time.
build: tools ## Build target/debug/usher and the tests
	$(CARGO) build --locked --workspace --bins --tests

registry-tools: tools
	@tests/install-from-debian.sh "$(PREFIX)" docker-registry docker-registry
	@tests/install-tools.sh tests/cosign-2.yml "$(PREFIX)/cosign-2"
	@ln -sf ../cosign-2/bin/cosign "$(PREFIX)/bin/cosign-2"

test: build registry-tools ## Run the unit and end-to-end tests; with ONLY=word, those that have it in their name
	$(CARGO) nextest run --locked --workspace $(ONLY)
	$(CARGO) test --locked --workspace --doc $(ONLY)

test-alerts: tools ## Test the Prometheus alert rules with promtool
	@tests/install-from-debian.sh "$(PREFIX)" promtool promtool prometheus
	promtool check rules deploy/chart/alerts.yaml && promtool test rules tests/alerts.yaml

test-oldest: build ## Run a part of the end-to-end tests on the oldest Kubernetes that usher supports
	@tests/install-tools.sh tests/oldest.yml "$(PREFIX)/oldest"
	PATH="$(PREFIX)/oldest/bin:$$PATH" $(CARGO) nextest run --locked --workspace --test e2e \
		$(or $(ONLY),-E 'test(/^(drain|rollout|held_pod)::/) - test(evicts_what_admits_pods)')

test-nodes: dist ## Install dist's image and chart on real kubelets and containerd, and test there (needs root)
	tests/nodes/build-released.sh
	$(CARGO) build --locked --workspace --bin usher --test nodes
	$(CARGO) nextest run --locked --workspace --test nodes --run-ignored only --no-capture $(ONLY) \
		--config "target.'cfg(unix)'.runner='$(CURDIR)/tests/nodes/isolate.sh'"

test-install: tools ## Check that `cargo install` with your own Rust gives a working controller, from git and from the package
	PATH="$(OWN_PATH)" tests/cargo-install.sh target/installed
	for way in git package; do \
		USHER_BIN=$(CURDIR)/target/installed/$$way/bin/usher $(CARGO) nextest run --locked --workspace --test e2e \
			helm_installs_policies an_edit_in_mid_rollout || exit; \
	done

IMAGE ?= localhost/usher
ARCHS ?= amd64
dist: tools ## Build a static binary, an image, the chart and the manifests into dist/; IMAGE=repository, ARCHS='amd64 arm64'
	release/dist.sh "$(PREFIX)/release" "$(IMAGE)" $(ARCHS)

bench: tools ## Measure the binary that dist builds, beside the system-upgrade-controller at SUC_BIN if that is set; ARGS go to usher-bench
	release/binary.sh amd64 "$(PREFIX)/release/amd64" target/bench/usher
	$(CARGO) build --locked --release --workspace --bin usher-bench
	USHER_BIN=target/bench/usher "$${CARGO_TARGET_DIR:-target}/release/usher-bench" $(ARGS)
	$(CARGO) bench --locked --workspace --bench pass

policies: tools ## Rebuild the stock policies' modules whose sources have changed
	policies/build.sh

reference: build ## Rewrite docs/settings.md and docs/policy-reference.md from the definitions in the code
	UPDATE=1 $(CARGO) test --locked --workspace --test policy is_what_the_definitions_give

bindings: tools ## Regenerate the SDK's bindings after a change to sdk/wit
	$(CARGO) install --locked --debug --root "$(PREFIX)" wit-bindgen-cli@0.61.1 --no-default-features --features rust
	"$(PREFIX)/bin/wit-bindgen" rust sdk/wit --format --pub-export-macro --export-macro-name __export_policy --out-dir sdk/src/host
	mv sdk/src/host/policy.rs sdk/src/host/bindings.rs

histories: tools ## Play seeded fault histories in a release build: ARGS='--count 100000', '--seed 7', '--policies' or '--harm'
	$(CARGO) build --locked --release --workspace --bin usher-histories
	"$${CARGO_TARGET_DIR:-target}/release/usher-histories" $(ARGS)

demo: tools ## Roll Plans over a dozen pretend nodes on a real control plane
	$(CARGO) build --locked --workspace --bin usher --bin usher-demo
	@"$${CARGO_TARGET_DIR:-target}/debug/usher-demo"

manifests: tools ## Regenerate the manifests in deploy/ from the Helm chart and the Plan's schema
	USHER_WRITE_CRD=1 $(CARGO) test --locked --workspace --lib the_shipped_crd
	deploy/render.sh

lint: tools ## Check formatting, clippy, the C example and the shell scripts
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings
	git ls-files -z '*.c' | xargs -0 $(PREFIX)/bin/clang-format-18 --dry-run --Werror
	git ls-files -z '*.c' | xargs -0 $(PREFIX)/bin/clang-18 --target=wasm32 -std=c23 -ffreestanding -fsyntax-only -Wall -Wextra -Wconversion -Werror
	git grep -lzE '^#!/(usr/)?bin/(env )?(ba)?sh' -- ':!*.rs' ':!*.md' ':!*.yaml' ':!*.yml' | xargs -0 shellcheck
