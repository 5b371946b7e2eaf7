# Programs that Debian lacks, or has too old, come from conda-forge. A rule that depends on
# $(call conda,NAME) finds the packages of conda_NAME installed in $(CONDA_DIR)/NAME.
MICROMAMBA ?= micromamba
CONDA_DIR ?= $(abspath $(BUILD))/conda
conda = $(CONDA_DIR)/$(1)/installed

$(CONDA_DIR)/%/installed:
	$(call say,FETCH,$(filter-out --%,$(conda_$*)))
	@command -v $(MICROMAMBA) >/dev/null || { echo "micromamba is needed to fetch" \
		"$(filter-out --%,$(conda_$*)) from conda-forge; install it, or name it with MICROMAMBA=" >&2; \
		exit 1; }
	@mkdir -p $(CONDA_DIR) && rm -rf $(@D)
	$(Q)flock $(CONDA_DIR) $(MICROMAMBA) create -y -q -p $(@D) --override-channels -c conda-forge \
		$(conda_$*) >/dev/null
	@touch $@
