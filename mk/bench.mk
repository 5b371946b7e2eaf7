# `make bench BENCH='markers redis'` runs some sections; BENCH=--help lists them.
.PHONY: bench

bench: $(BUILD)/scopetop ## measure scopetop beside other tracers (as root, a few minutes)
	$(Q)$(E2E_PYTHON) tests/bench/bench.py $(BENCH)
