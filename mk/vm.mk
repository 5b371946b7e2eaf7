# The real binary on other kernels and on arm64, under QEMU's software emulation. Needs no root.
# `make test-vm VM='-k arm64'` runs some of the tests.
VM_JOBS ?= 2
VM_DIR := $(BUILD)/vm
VM_FETCH = tests/vm/fetch $(1) $(VM_DIR)/apt
VM_HOST := $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
VM_KERNELS := 5.10-amd64 6.1-amd64 6.12-amd64 6.1-arm64 6.12-arm64
VM_PROGRAMS := work throw causes

vm_suite_5.10 := bullseye
vm_suite_6.1 := bookworm
vm_suite_6.12 := trixie
vm_machine_amd64 := x86_64
vm_machine_arm64 := aarch64

# The host's own architecture takes the binary that `make` built, and the host's libraries.
vm_foreign = $(filter-out $(VM_HOST),$(1))
vm_root = $(abspath $(VM_DIR)/root-$(1))
vm_binary = $(if $(vm_foreign),$(VM_DIR)/$(1),$(BUILD))/scopetop
vm_cc = $(CLANG) $(if $(vm_foreign),--target=$(vm_machine_$(1))-linux-gnu --sysroot=$(vm_root) \
	-fuse-ld=lld -Wno-unused-command-line-argument)

KERNEL_BTF ?= /sys/kernel/btf/vmlinux
SUITES ?= bookworm trixie
FRESH_GOALS ?= deps demo test

.PHONY: test-vm test-fresh check-vmlinux vm-always

test-vm: $(VM_KERNELS:%=$(VM_DIR)/linux-%) $(VM_DIR)/initramfs-amd64 $(VM_DIR)/initramfs-arm64
test-vm: ## run the binary under QEMU: Linux 5.10, 6.1 and 6.12, x86-64 and arm64
	$(Q)$(E2E_PYTHON) -m pytest -c tests/vm/pytest.ini -p no:cacheprovider -n $(VM_JOBS) $(VM) tests/vm

test-fresh: ## run the README's commands in a minimal Debian 12 and 13 (as root)
	$(Q)for suite in $(SUITES); do rm -rf --one-file-system $(BUILD)/fresh/$$suite && \
		tests/fresh $(BUILD)/fresh/$$suite $$suite $(FRESH_GOALS) || exit; done

check-vmlinux: ## compare vmlinux/ with the running kernel's types, or with KERNEL_BTF's
	$(Q)$(PYTHON) scripts/check_vmlinux.py $(BPFTOOL) $(KERNEL_BTF) vmlinux/types.h \
		$(CLANG) $(BPF_FLAGS)

$(VM_DIR)/linux-%:
	$(call say,FETCH,$@)
	$(Q)$(call VM_FETCH,kernel) $(vm_suite_$(firstword $(subst -, ,$*))) \
		$(lastword $(subst -, ,$*)) $@

$(VM_DIR)/root-%.stamp: scripts/deps
	$(call say,FETCH,$(VM_DIR)/root-$*)
	$(Q)$(call VM_FETCH,root) bookworm $* $(VM_DIR)/root-$* busybox-static \
		$(if $(call vm_foreign,$*),libstdc++-12-dev $$(scripts/deps --list libraries))
	@touch $@

$(VM_DIR)/%/scopetop: $(VM_DIR)/root-%.stamp vm-always
	$(Q)PKG_CONFIG_SYSROOT_DIR=$(call vm_root,$*) \
		PKG_CONFIG_LIBDIR=$(call vm_root,$*)/usr/lib/$(vm_machine_$*)-linux-gnu/pkgconfig \
		$(MAKE) --no-print-directory BUILD=$(@D) \
		ARCH=$(vm_machine_$*) CC='$(call vm_cc,$*)' $@

VM_FIXTURE_FLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -pthread -Iusdt -Itests/fixtures

$(VM_DIR)/%/work: tests/vm/work.c usdt/scopetop.h $(VM_DIR)/root-%.stamp
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(call vm_cc,$*) $(VM_FIXTURE_FLAGS) -o $@ $<

$(VM_DIR)/%/causes: tests/fixtures/causes.c usdt/scopetop.h $(VM_DIR)/root-%.stamp
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(call vm_cc,$*) $(VM_FIXTURE_FLAGS) -fomit-frame-pointer -o $@ $<

$(VM_DIR)/%/throw: tests/vm/throw.cpp usdt/scopetop.h $(VM_DIR)/root-%.stamp
	$(call say,CXX,$@)
	@mkdir -p $(@D)
	$(Q)$(call vm_cc,$*) $(VM_FIXTURE_FLAGS) -o $@ $< -lstdc++

$(VM_DIR)/initramfs-amd64: $(call vm_binary,amd64)
$(VM_DIR)/initramfs-arm64: $(call vm_binary,arm64)
$(VM_DIR)/initramfs-%: tests/vm/pack tests/vm/init $(addprefix $(VM_DIR)/%/,$(VM_PROGRAMS))
	$(call say,PACK,$@)
	$(Q)tests/vm/pack $@ $(if $(call vm_foreign,$*),$(call vm_root,$*),/) $(vm_machine_$*) \
		$(call vm_root,$*)/bin/busybox $(call vm_binary,$*) $(VM_PROGRAMS:%=$(VM_DIR)/$*/%)
