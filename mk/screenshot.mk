# The picture in the README: the real program in tmux, tracing a private Redis.
.PHONY: screenshot

screenshot: $(BUILD)/scopetop ## capture the live view as docs/top.svg (as root)
	$(Q)$(E2E_PYTHON) tests/e2e/screenshot.py docs/top.svg
