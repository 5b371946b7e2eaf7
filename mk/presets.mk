# The built-in presets, as an initializer of names and texts.
PRESETS := $(sort $(wildcard user/cli/presets/*.preset))
GENERATED += $(BUILD)/gen/presets.inc

# -MMD leaves out system directories, and gen/ is one.
$(BUILD)/obj/user/cli/presets/shelf.o $(BUILD)/asan/user/cli/presets/shelf.o: $(BUILD)/gen/presets.inc

$(BUILD)/gen/presets.inc: $(PRESETS)
	$(call say,EMBED,presets)
	@mkdir -p $(@D)
	$(Q)for file in $^; do \
		printf '{"%s",\n' "$$(basename $$file .preset)"; \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $$file; \
		echo '},'; \
	done > $@
