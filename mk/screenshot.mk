# The picture in the README: the real program in tmux, tracing the example service.
.PHONY: screenshot

screenshot: $(BUILD)/scopetop $(BUILD)/examples/service ## capture the live view as docs/top.svg (as root)
	$(Q)$(E2E_PYTHON) tests/e2e/screenshot.py $(BUILD)/examples/service docs/top.svg
