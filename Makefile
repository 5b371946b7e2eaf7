# Non-recursive; writes only under $(BUILD). `make help` lists the targets.
VERSION := 0.1.0

BUILD ?= build
CLANG ?= clang
# Ubuntu's bpftool is a wrapper that wants the running kernel's package. Any real one will do.
LINUX_TOOLS ?= /usr/lib/linux-tools
BPFTOOL ?= $(firstword $(shell ls -rv $(LINUX_TOOLS)/*/bpftool 2>/dev/null; command -v bpftool) \
	/usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
ARCH ?= $(shell uname -m)

Q := $(if $(filter 1,$(V)),,@)
say = $(if $(Q),@printf '  %-6s %s\n' '$(1)' '$(2)')

# Expanded late, so that `make deps all` sees the packages that deps has just installed.
PACKAGES := libbpf libelf libdw libzstd jansson ncursesw libprotobuf-c libmicrohttpd
package_flags = $(eval package_flags := $$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))$(package_flags)
LIBS = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -llzma -lZydis -liberty -lpfm -lm -pthread

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
PROJECT_FLAGS = -std=c11 -D_GNU_SOURCE -DSCOPETOP_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Iuser -I. -isystem $(BUILD)/gen $(filter-out -D_XOPEN_SOURCE% -D_DEFAULT_SOURCE,$(package_flags))

SOURCES := $(sort $(shell find user -name "*.c"))
# $(call sources_in,FOLDERS)
sources_in = $(filter $(foreach folder,$(1),user/$(folder)/%),$(SOURCES))
OBJECTS = $(SOURCES:%.c=$(BUILD)/obj/%.o) $(GENERATED_SOURCES:$(BUILD)/%.c=$(BUILD)/obj/%.o)

# The fragments add to these: what must exist before any C file compiles, and generated C files.
GENERATED :=
GENERATED_SOURCES :=

# These goals use every CPU unless -j says otherwise. The others must not run beside each other.
PARALLEL_GOALS := all deps lint test test-unit test-e2e demo examples
ifeq ($(MAKELEVEL)$(filter-out $(PARALLEL_GOALS),$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean generated help

# The others' rules name what mk/conda.mk defines.
include mk/conda.mk $(filter-out mk/conda.mk,$(sort $(wildcard mk/*.mk)))

# Only now is the list whole.
generated: $(GENERATED)

all: $(BUILD)/scopetop ## build build/scopetop

$(BUILD)/scopetop: $(OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# $(call compile,FLAGS)
define compile
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(PROJECT_FLAGS) $(CPPFLAGS) $(1) -MMD -MP -c -o $@ $<
endef

$(BUILD)/obj/%.o: %.c | generated
	$(call compile,$(CFLAGS))

$(BUILD)/obj/%.o: $(BUILD)/%.c | generated
	$(call compile,$(CFLAGS))

clean: ## remove everything that was built
	rm -rf $(BUILD)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | sort | expand -t 16

-include $(OBJECTS:.o=.d)
