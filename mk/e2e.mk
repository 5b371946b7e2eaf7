# pytest tests that run the real binary on real processes. Most need root and skip without it.
# `make test-e2e E2E='-k redis'` runs some of them; E2E_JOBS=0 runs them one at a time.
# A test waits about as long as it computes, so there are two workers to a CPU.
E2E_JOBS ?= $(shell jobs=$$((2 * $$(nproc))); echo $$((jobs < 8 ? jobs : 8)))
E2E_PYTHON = SCOPETOP_BUILD=$(abspath $(BUILD)) PYTHONPYCACHEPREFIX=$(abspath $(BUILD))/pycache \
	PYTHONPATH=$(CURDIR)/tests/e2e $(PYTHON)
PYTEST = $(E2E_PYTHON) -m pytest -c tests/e2e/pytest.ini -o cache_dir=$(abspath $(BUILD))/pytest

.PHONY: test-e2e test-recipes
test: test-e2e

test-e2e: $(BUILD)/scopetop ## run the end-to-end tests
	$(Q)$(PYTEST) -n $(E2E_JOBS) $(E2E) tests/e2e

# Debian's servers have their debug information in an archive that few machines are set up for.
conda_redis := redis-server=8.8.0

test-recipes: $(BUILD)/scopetop $(call conda,redis) ## run the recipes that need debug information
	$(Q)REDIS_DIR=$(CONDA_DIR)/redis $(PYTEST) $(E2E) tests/e2e/slow_recipes.py
