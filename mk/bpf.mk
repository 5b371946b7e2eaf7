# The BPF object, embedded in the binary as a skeleton.
BPF_ARCH = $(if $(filter aarch64 arm64,$(ARCH)),arm64,x86)
# The kernel's headers want <asm/types.h>, which is the same on every 64-bit host.
BPF_FLAGS = -target bpf -mcpu=v2 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -Wall -Wextra -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu

GENERATED += $(BUILD)/gen/tracer.skel.h

$(BUILD)/gen/tracer.bpf.o: bpf/tracer.bpf.c
	$(call say,BPF,$@)
	@$(PKG_CONFIG) --atleast-version=1.1 libbpf || { echo "scopetop needs libbpf 1.1 or later, as" \
		"in Debian 12 and Ubuntu 24.04; found: $$($(PKG_CONFIG) --modversion libbpf 2>/dev/null || \
		echo "none (run 'sudo make deps')")" >&2; exit 1; }
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

# Linking drops the DWARF and keeps the BTF.
$(BUILD)/gen/tracer.skel.h: $(BUILD)/gen/tracer.bpf.o
	$(call say,SKEL,$@)
	$(Q)$(BPFTOOL) gen object $(@D)/tracer.linked.o $<
	$(Q)$(BPFTOOL) gen skeleton $(@D)/tracer.linked.o name tracer_bpf >$@

# -MMD leaves out what comes through -isystem.
SKELETON_USERS := $(shell grep -l linux/bpf/skeleton.h user/linux/bpf/*.c)
$(foreach kind,obj asan,$(SKELETON_USERS:%.c=$(BUILD)/$(kind)/%.o)): $(BUILD)/gen/tracer.skel.h

-include $(BUILD)/gen/tracer.bpf.d
