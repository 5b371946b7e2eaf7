# Each file's checks leave a stamp under $(BUILD)/lint, so they run in parallel and only when needed.
# `make lint ONLY='user/linux/% bpf/%'` checks some of the C and C++ files.
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
GCC ?= gcc
MYPY ?= $(PYTHON) -m mypy
ONLY ?= %

LINT_TREE = $(filter-out build/ $(BUILD)/,$(wildcard */)) $(wildcard .ci/)
LINT_ALL := $(shell find $(LINT_TREE) -type f -not -path '*/__pycache__/*')
LINT_CODE := $(filter $(ONLY),$(filter %.c %.h %.cc %.cpp,$(LINT_ALL)))
LINT_SHELL = $(shell grep -lE '^.!/(usr/)?bin/(env )?(ba)?sh' $(filter-out %.c %.h %.md %.py,$(LINT_ALL)))
LINT_PYTHON := $(filter-out tests/%,$(filter %.py,$(LINT_ALL)))
LINT_BPF := $(filter %.bpf.c,$(LINT_CODE))
LINT_HOST := $(filter-out %.h %.bpf.c,$(LINT_CODE))

# Fixtures, benchmarks and examples are programs that get traced, built as their users would be.
lint_traced = $(filter tests/fixtures/% tests/vm/% tests/bench/% examples/%,$<)
lint_flags = $(if $(lint_traced),$(lint_traced_flags),$(PROJECT_FLAGS) -Iusdt)
lint_traced_flags = $(if $(filter %.c,$<),-std=gnu11 -D_GNU_SOURCE,-std=gnu++17) -Wall -Wextra \
	-Iusdt -Iuser -I. -I$(<D) -Itests/fixtures

.PHONY: lint lint-format lint-layers lint-scripts format

lint: lint-format lint-layers lint-scripts ## check format, warnings, clang-tidy, layers and scripts
lint: $(LINT_HOST:%=$(BUILD)/lint/%.host) $(LINT_BPF:%=$(BUILD)/lint/%.bpf)

format: ## format the C and C++ files
	$(Q)$(CLANG_FORMAT) -i $(LINT_CODE)

lint-format:
	$(call say,FORMAT,$(words $(LINT_CODE)) files)
	$(Q)$(CLANG_FORMAT) --dry-run --Werror $(LINT_CODE)

lint-layers:
	$(call say,LAYERS,user)
	$(Q)scripts/check-layers $(filter user/%.c user/%.h,$(LINT_ALL))

lint-scripts:
	$(call say,SHELL,$(words $(LINT_SHELL)) files)
	$(Q)shellcheck $(LINT_SHELL)
	$(if $(LINT_PYTHON),$(Q)$(MYPY) --strict --cache-dir $(BUILD)/mypy $(LINT_PYTHON))

# clang-tidy counts, on standard error, the warnings that it hides in system headers.
# $(call tidy,FLAGS)
define tidy
	$(Q)$(CLANG_TIDY) --quiet $< -- $(1) 2>$@.log || { cat $@.log >&2; false; }
	@touch $@
endef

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
