# A build under ThreadSanitizer, driven by end-to-end tests that keep its threads busy together.
# A feature that brings a thread adds a test to THREAD_TESTS, here or in its own fragment.
TSAN_BUILD := $(abspath $(BUILD))/tsan
THREAD_TESTS += \
	test_batch.py::test_dlclose \
	test_batch.py::test_threads_and_processes_come_and_go \
	test_cost.py::test_a_caller_that_mostly_calls_others_is_let_go \
	test_cost.py::test_max_overhead_slices_only_the_costly_probe \
	test_fallbacks.py::test_perf_links \
	test_list.py::test_a_long_list_agrees_with_short_ones \
	test_pairing.py::test_end_on_another_thread \
	test_processes.py::test_cgroup_across_a_restart \
	test_processes.py::test_dlopen_after_the_attach \
	test_processes.py::test_main_thread_gone_beside_an_outsider \
	test_readers.py \
	test_record.py::test_last \
	test_record.py::test_report_agrees_with_stat \
	test_serve.py::test_bad_clients_delay_nothing \
	test_serve.py::test_metrics_are_exact_and_pass_promtool \
	test_stack_outputs.py::test_serve_answers_overlapping_requests_for_profiles \
	test_top.py::test_drill_add_remove_and_the_stat_command \
	test_top.py::test_hot_functions_are_chosen_without_being_named \
	test_waiting.py::test_sampling_names_the_hot_function

.PHONY: test-threads

# Reports go to files, since a test may kill the tracer or ignore its status. Older runtimes cannot
# lay out their shadow memory when a kernel randomises addresses widely.
test-threads: ## run the threaded paths under ThreadSanitizer (as root)
	$(Q)$(MAKE) --no-print-directory BUILD=$(TSAN_BUILD) CFLAGS='-O1 -g -fsanitize=thread' \
		$(TSAN_BUILD)/scopetop
	@rm -rf $(TSAN_BUILD)/reports && mkdir $(TSAN_BUILD)/reports
	$(Q)SCOPETOP=$(TSAN_BUILD)/scopetop TSAN_OPTIONS='log_path=$(TSAN_BUILD)/reports/race exitcode=0' \
		setarch --addr-no-randomize env $(PYTEST) -n 2 $(E2E) $(THREAD_TESTS:%=tests/e2e/%); \
		status=$$?; ! grep -rh '' $(TSAN_BUILD)/reports && exit $$status
