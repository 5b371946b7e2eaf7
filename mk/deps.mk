# `make deps GOAL...` installs what those goals need; alone, what the build needs. It runs while the
# Makefile is read, so that it is done before any other goal starts, with -j too.
deps_for_test := test $(if $(STRICT),optional)
deps_for_test-unit := test
deps_for_test-e2e := $(deps_for_test)
deps_for_test-threads := test
deps_for_test-recipes := test
deps_for_test-viewers := viewers
deps_for_test-install := install
deps_for_test-vm := vm
deps_for_test-fresh := fresh
deps_for_deb := install
deps_for_lint := lint bench
deps_for_format := lint
deps_for_fuzz := fuzz
deps_for_bench := bench
deps_for_test-patched := test
deps_for_soak := test
deps_for_soak-upheaval := test
deps_for_screenshot := test
DEPS_GROUPS := $(sort build $(foreach goal,$(MAKECMDGOALS) $(FOR),$(deps_for_$(goal))))

ifneq ($(filter deps,$(MAKECMDGOALS)),)
ifeq ($(findstring n,$(firstword -$(MAKEFLAGS))),)
$(shell scripts/deps $(DEPS_GROUPS) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error could not install the packages)
endif
endif
endif

.PHONY: deps
deps: ## install the packages that the other goals need (as root): make deps test
	@:
