# The names of the system calls, from the kernel's headers for the machine that is built for.
GENERATED += $(BUILD)/gen/system_calls.h

$(BUILD)/gen/system_calls.h:
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q)echo '#include <asm/unistd.h>' | $(CC) $(CPPFLAGS) $(CFLAGS) -dM -E - | \
		sed -En '/__NR_(syscalls|arch_specific_syscall) /d; s/^.define __NR_([a-z0-9_]+) .*/[__NR_\1] = "\1",/p' | \
		sort | grep . >$@
