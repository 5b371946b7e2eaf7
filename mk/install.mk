# Installing, and the Debian package. Manual pages, completion and the options in docs/commands.md
# come from the option tables, through packaging/generate.c.
SHARE := $(BUILD)/share
GENERATE := $(BUILD)/generate
INSTALL ?= install
ZSH_FUNCTIONS ?= share/zsh/site-functions

MAN_PAGES := scopetop.1 $(patsubst %,scopetop-%.1,top stat record report diff serve list doctor unpatch)
CMAKE_FILES := scopetop-config.cmake scopetop-config-version.cmake
MANUAL := $(wildcard README.md LICENSE docs/* examples/*.* examples/prometheus/*)

# Each is SOURCE:PLACE, with the place under the prefix.
INSTALLED := $(BUILD)/scopetop:bin/scopetop usdt/scopetop.h:include/scopetop.h \
	$(SHARE)/scopetop.pc:share/pkgconfig/scopetop.pc \
	$(SHARE)/completion.bash:share/bash-completion/completions/scopetop \
	$(SHARE)/completion.zsh:$(ZSH_FUNCTIONS)/_scopetop \
	$(foreach file,$(CMAKE_FILES),$(SHARE)/$(file):share/cmake/scopetop/$(file)) \
	$(foreach file,$(MAN_PAGES),$(SHARE)/$(file):share/man/man1/$(file)) \
	$(foreach file,$(MANUAL),$(file):share/doc/scopetop/$(file))
INSTALL_SOURCES := $(foreach pair,$(INSTALLED),$(firstword $(subst :, ,$(pair))))

.PHONY: install uninstall deb docs test-install soak soak-upheaval

# So that `sudo make install` after `make` leaves no file of root's in the build directory.
all: $(filter $(SHARE)/%,$(INSTALL_SOURCES))
test-e2e: $(filter $(SHARE)/%,$(INSTALL_SOURCES)) $(SHARE)/commands.md

install: $(INSTALL_SOURCES) ## install under DESTDIR and PREFIX
	$(call say,COPY,$(DESTDIR)$(PREFIX))
	$(Q)set -e; for pair in $(INSTALLED); do \
		case $$pair in *:bin/*) mode=755 ;; *) mode=644 ;; esac; \
		$(INSTALL) -D -m $$mode "$${pair%%:*}" "$(DESTDIR)$(PREFIX)/$${pair#*:}"; \
	done

uninstall: ## remove what install put there
	$(Q)set -e; for pair in $(INSTALLED); do rm -f "$(DESTDIR)$(PREFIX)/$${pair#*:}"; done
	$(Q)rm -rf "$(DESTDIR)$(PREFIX)/share/doc/scopetop" "$(DESTDIR)$(PREFIX)/share/cmake/scopetop"

deb: $(INSTALL_SOURCES) ## build build/scopetop_VERSION_ARCH.deb
	$(Q)rm -rf $(BUILD)/deb
	$(Q)$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb/debian/scopetop PREFIX=/usr \
		ZSH_FUNCTIONS=share/zsh/vendor-completions
	$(Q)packaging/make-deb.sh $(BUILD)/deb $(VERSION) $(BUILD)

docs: $(SHARE)/commands.md ## bring the options in docs/commands.md up to date
	$(Q)cp $< docs/commands.md

test-install: all ## test the package, an install from a clone, and Prometheus
	$(Q)$(PYTEST) $(E2E) tests/e2e/slow_install.py

soak: all ## run serve on a churning target for SOAK_SECONDS (1200)
	$(Q)$(PYTEST) -s tests/e2e/slow_soak.py

soak-upheaval: all ## fork, exec, replace files and kill tracers for SOAK_SECONDS (600)
	$(Q)$(PYTEST) -s tests/e2e/slow_upheaval.py

# OBJECTS is complete only once every fragment has been read.
.SECONDEXPANSION:
$(GENERATE): $(BUILD)/obj/packaging/generate.o $$(filter-out $(BUILD)/obj/user/cli/main.o,$$(OBJECTS))
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# $(call share,COMMAND)
define share
	$(call say,GEN,$@)
	@mkdir -p $(@D)
	$(Q){ $(1); } >$@
endef

$(SHARE)/%: packaging/%.in Makefile
	$(call share,sed 's/@VERSION@/$(VERSION)/' $<)

$(SHARE)/scopetop.1: $(GENERATE)
	$(call share,$< man)

$(SHARE)/scopetop-%.1: $(GENERATE)
	$(call share,$< man $*)

$(SHARE)/completion.bash: $(GENERATE) packaging/completion.bash
	$(call share,cat packaging/completion.bash && $< bash)

$(SHARE)/completion.zsh: $(GENERATE)
	$(call share,$< zsh)

$(SHARE)/commands.md: $(GENERATE) docs/commands.md
	$(call share,sed '/^<!-- generated/q' docs/commands.md && $< markdown)

-include $(BUILD)/obj/packaging/generate.d
