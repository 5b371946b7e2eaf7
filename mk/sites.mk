# A program that prints every site of a file, for tests/e2e/test_sites.py to judge.
test-e2e: $(BUILD)/dump_sites

$(BUILD)/dump_sites: $(BUILD)/obj/tests/e2e/dump_sites.o \
		$(patsubst %.c,$(BUILD)/obj/%.o,$(call sources_in,base stream elf code plan))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

-include $(BUILD)/obj/tests/e2e/dump_sites.d
