# Each file's checks leave a stamp under $(BUILD)/lint, so they run in parallel and only when needed.
# `make lint ONLY='user/linux/% bpf/%'` checks some of the files.
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
GCC ?= gcc
MYPY ?= $(PYTHON) -m mypy
RUFF = $(CONDA_DIR)/ruff/bin/ruff
ESLINT = $(CONDA_DIR)/eslint/bin/node $(CONDA_DIR)/eslint/lib/node_modules/eslint/bin/eslint.js
TSC ?= tsc
NM ?= nm
ONLY ?= %

# Debian 12 has no ruff, and its eslint cannot read `?.`.
conda_ruff := ruff=0.16.9
conda_eslint := eslint=10.1.0 nodejs=22

LINT_TREE = $(filter-out build/ $(BUILD)/,$(wildcard */)) $(wildcard .ci/)
LINT_ALL := $(shell find $(LINT_TREE) -type f -not -path '*/__pycache__/*')
LINT_FILES := $(filter $(ONLY),$(LINT_ALL))
LINT_CODE := $(filter %.c %.h %.cc %.cpp,$(LINT_FILES))
LINT_SHELL = $(shell grep -lE '^.!/(usr/)?bin/(env )?(ba)?sh' /dev/null \
	$(filter-out %.c %.h %.md %.py,$(LINT_FILES)))
LINT_NEW := $(filter-out $(shell grep -v '^[^a-z]' scripts/lint-exempt),$(LINT_FILES))
LINT_PYTHON := $(filter %.py,$(LINT_NEW))
LINT_TYPED_PYTHON := $(filter-out tests/%,$(filter %.py,$(LINT_FILES)))
LINT_JAVASCRIPT := $(filter %.js,$(LINT_NEW))
LINT_BPF := $(filter %.bpf.c,$(LINT_CODE))
LINT_HOST := $(filter-out %.h %.bpf.c,$(LINT_CODE))

# Fixtures, benchmarks and examples are programs that get traced, built as their users would be.
lint_traced = $(filter tests/fixtures/% tests/vm/% tests/bench/% examples/%,$<)
lint_flags = $(if $(lint_traced),$(lint_traced_flags),$(PROJECT_FLAGS) -Iusdt)
lint_traced_flags = $(if $(filter %.c,$<),-std=gnu11 -D_GNU_SOURCE,-std=gnu++17) -Wall -Wextra \
	-Iusdt -Iuser -I. -I$(<D) -Itests/fixtures

# $(call on,FILES,LABEL,COMMAND) runs the command on the files, if there are any.
define on
	$(if $(1),$(call say,$(2),$(words $(1)) files))
	$(if $(1),$(Q)$(3) $(1))
endef

LINT_PARTS := lint-format lint-layers lint-circles lint-shell lint-python lint-javascript
.PHONY: lint format $(LINT_PARTS)

lint: $(LINT_PARTS) ## check format, warnings, clang-tidy, layers and scripts
lint: $(LINT_HOST:%=$(BUILD)/lint/%.host) $(LINT_BPF:%=$(BUILD)/lint/%.bpf)

format: $(if $(LINT_PYTHON),$(call conda,ruff)) ## format the C, C++ and Python files
	$(call on,$(LINT_CODE),FORMAT,$(CLANG_FORMAT) -i)
	$(call on,$(LINT_PYTHON),RUFF,$(RUFF) check --no-cache --quiet --select I --fix)
	$(call on,$(LINT_PYTHON),FORMAT,$(RUFF) format --no-cache --quiet)

lint-format:
	$(call on,$(LINT_CODE),FORMAT,$(CLANG_FORMAT) --dry-run --Werror)

lint-layers:
	$(call on,$(filter user/%,$(LINT_CODE)),LAYERS,scripts/check-layers)

lint-circles: $(if $(filter $(SOURCES),$(LINT_CODE)),$(OBJECTS))
	$(call on,$(filter $(SOURCES),$(LINT_CODE)),CALLS,$(PYTHON) scripts/check_circles.py \
		--nm $(NM) $(BUILD)/obj $(SOURCES) --only)

lint-shell:
	$(call on,$(LINT_SHELL),SHELL,shellcheck)

lint-python: $(if $(LINT_PYTHON),$(call conda,ruff))
	$(call on,$(LINT_PYTHON),RUFF,$(RUFF) check --no-cache --quiet --output-format concise)
	$(call on,$(LINT_PYTHON),FORMAT,$(RUFF) format --no-cache --quiet --diff)
	$(call on,$(LINT_TYPED_PYTHON),MYPY,$(MYPY) --strict --cache-dir $(BUILD)/mypy)

lint-javascript: $(if $(LINT_JAVASCRIPT),$(call conda,eslint))
	$(call on,$(LINT_JAVASCRIPT),ESLINT,$(ESLINT))
	$(call on,$(LINT_JAVASCRIPT),TSC,scripts/check-types '$(TSC)' $(BUILD)/lint/types)

# clang-tidy counts, on standard error, the warnings that it hides in system headers.
# $(call tidy,FLAGS)
define tidy
	$(Q)$(CLANG_TIDY) --quiet $< -- $(1) 2>$@.log || { cat $@.log >&2; false; }
	@touch $@
endef

$(BUILD)/lint/tests/fixtures/coroutines.cpp.host: lint_traced_flags += -std=gnu++20
$(BUILD)/lint/tests/bench/tracy.cpp.host: $(call conda,tracy)
$(BUILD)/lint/tests/bench/tracy.cpp.host: lint_traced_flags += -isystem $(CONDA_DIR)/tracy/include/tracy

# gcc finds some faults only while it optimises.
$(BUILD)/lint/%.host: % .clang-tidy | generated
	$(call say,LINT,$<)
	@mkdir -p $(@D)
	$(Q)$(GCC) $(lint_flags) -O2 -Werror -MMD -MP -MT $@ -MF $@.d -S -o /dev/null $<
	$(Q)$(CLANG) $(lint_flags) -O2 -Werror -fsyntax-only $<
	$(call tidy,$(lint_flags))

$(BUILD)/lint/%.bpf: % .clang-tidy
	$(call say,LINT,$<)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) -Werror -MMD -MP -MT $@ -MF $@.d -fsyntax-only $<
	$(call tidy,$(BPF_FLAGS))

-include $(LINT_HOST:%=$(BUILD)/lint/%.host.d) $(LINT_BPF:%=$(BUILD)/lint/%.bpf.d)
