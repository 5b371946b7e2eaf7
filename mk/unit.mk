# cmocka tests: one program for each tests/unit/*/test_*.c, under ASan and UBSan. None needs root.
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_MAINS := $(wildcard tests/unit/*/test_*.c)
UNIT_TESTS := $(UNIT_MAINS:tests/unit/%.c=$(BUILD)/unit/%)
UNIT_SOURCES := $(filter-out user/cli/main.c,$(SOURCES)) \
	$(filter-out $(UNIT_MAINS),$(wildcard tests/unit/*/*.c))
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/asan/%.o) \
	$(GENERATED_SOURCES:$(BUILD)/%.c=$(BUILD)/obj/%.o)

.PHONY: test test-unit
test: test-unit ## run the unit and end-to-end tests

# They run side by side, and each prints its output in one piece. All run even if one fails.
test-unit: $(UNIT_TESTS) ## run the unit tests
	$(Q)printf '%s\n' $(UNIT_TESTS) | xargs -n 1 -P "$$(nproc)" sh -c \
		'output=$$(timeout 300 "$$0" 2>&1); status=$$?; printf "%s\n" "$$output"; [ $$status = 0 ]'

$(BUILD)/asan/%.o: %.c | generated
	$(call compile,$(SANITIZE))

$(BUILD)/asan/all.a: $(UNIT_OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/unit/%: $(BUILD)/asan/tests/unit/%.o $(BUILD)/asan/all.a
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LIBS) -lcmocka

-include $(UNIT_OBJECTS:.o=.d) $(UNIT_TESTS:$(BUILD)/unit/%=$(BUILD)/asan/tests/unit/%.d)
