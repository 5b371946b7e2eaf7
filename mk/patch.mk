# The tests of exactness and harm again, with --patch; then servers whose tracer is killed KILLS times.
PATCHED_TESTS := harm hazards processes pairing miscounts cycles selectors real_programs start binaries \
	fallbacks waiting

.PHONY: test-patched

test-patched: all $(BUILD)/dump_sites ## run the exactness and harm tests with --patch (as root)
	$(Q)SCOPETOP_TEST_PATCH=1 $(PYTEST) -n $(E2E_JOBS) $(E2E) \
		$(PATCHED_TESTS:%=tests/e2e/test_%.py) tests/e2e/slow_patch.py

THREAD_TESTS += test_patch.py::test_the_cap_slices_patches
