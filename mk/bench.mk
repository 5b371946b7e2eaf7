# `make bench BENCH='markers redis'` runs some sections; BENCH=--help lists them.
LAST_RELEASE := aafa0cc
RELEASE_DIR ?= $(abspath $(BUILD))/release-$(LAST_RELEASE)
conda_tracy := --no-deps tracy-profiler-client=0.13.1

.PHONY: bench

bench: $(BUILD)/bench/stages $(RELEASE_DIR)/build/bench/recording $(call conda,tracy)
bench: $(BUILD)/scopetop ## measure scopetop beside other tracers (as root, a few minutes)
	$(Q)RELEASE_DIR=$(RELEASE_DIR) TRACY_DIR=$(CONDA_DIR)/tracy $(E2E_PYTHON) tests/bench/bench.py $(BENCH)

$(BUILD)/bench/stages: $(BUILD)/obj/tests/bench/stages.o \
		$(patsubst %.c,$(BUILD)/obj/%.o,$(call sources_in,base stream decode pair profile))
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock -o $@ $^ $(LIBS)

-include $(BUILD)/obj/tests/bench/stages.d

# The last release is a peer too. It is built with this build's flags.
$(RELEASE_DIR)/build/bench/recording:
	$(call say,BUILD,release $(LAST_RELEASE))
	$(Q)git cat-file -e $(LAST_RELEASE) || { echo "make bench builds the last release, so it needs" \
		"a git clone with its history" >&2; exit 1; }
	$(Q)mkdir -p $(RELEASE_DIR) && git archive $(LAST_RELEASE) | tar -x -C $(RELEASE_DIR)
	$(Q)$(MAKE) -s -C $(RELEASE_DIR) BUILD=build Q=@ say= all build/bench/recording
