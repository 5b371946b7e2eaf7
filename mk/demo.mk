# The example programs, and a first trace of one.
EXAMPLE_FLAGS := -Wall -Wextra -pthread -Iusdt

.PHONY: examples demo

examples: $(BUILD)/examples/service $(BUILD)/examples/search ## build the programs in examples/

demo: $(BUILD)/scopetop $(BUILD)/examples/service ## trace an example and print its tree (as root)
	$(BUILD)/scopetop stat --tree -- $(BUILD)/examples/service 2000

$(BUILD)/examples/%: examples/%.c usdt/scopetop.h
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(EXAMPLE_FLAGS) $(CFLAGS) -o $@ $<

$(BUILD)/examples/%: examples/%.cpp usdt/scopetop.h
	$(call say,CXX,$@)
	@mkdir -p $(@D)
	$(Q)$(CXX) $(EXAMPLE_FLAGS) $(CFLAGS) -o $@ $<
