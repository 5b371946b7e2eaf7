# libFuzzer: one program for each tests/fuzz/fuzz_NAME.c, with fuzz_NAME.dict and the seed folder
# fuzz_NAME.seeds if they exist. `make fuzz-NAME` runs one; what fails is kept in $(BUILD)/fuzz/.
FUZZ_SECONDS ?= 600
OBJCOPY ?= llvm-objcopy
FUZZ_FLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SOURCES := $(call sources_in,base stream elf code unwind symbolize plan decode pair profile recording) \
	user/linux/maps.c user/linux/proc.c
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(BUILD)/fuzz/obj/%.o)

.PHONY: fuzz $(FUZZ_NAMES:%=fuzz-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%) ## fuzz each parser for FUZZ_SECONDS (600)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/fuzz_%
	$(call say,FUZZ,$*)
	@mkdir -p $<.corpus
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$<. $(fuzz_options_$*) \
		$(addprefix -dict=,$(wildcard tests/fuzz/fuzz_$*.dict)) \
		$<.corpus $(wildcard tests/fuzz/fuzz_$*.seeds) 2>$<.log || { tail -n 60 $<.log; exit 1; }
	@sed -n 's/^Done /         $*: /p' $<.log

fuzz_options_code := -max_len=400

# The seeds of these two are compiled. Each is named for its architecture and a flag.
FUZZ_SEEDS := $(foreach arch,x86_64 aarch64,$(arch)-O2 $(arch)-DSCOPETOP_DISABLE)
fuzz-elf: $(FUZZ_SEEDS:%=$(BUILD)/fuzz/fuzz_elf.corpus/%)
fuzz-code: $(FUZZ_SEEDS:%=$(BUILD)/fuzz/fuzz_code.corpus/%)

$(BUILD)/fuzz/fuzz_elf.corpus/%: tests/fuzz/seed.c usdt/scopetop.h
	@mkdir -p $(@D)
	$(Q)$(CLANG) --target=$(subst -,-linux-gnu -,$*) -g -Iusdt -ffreestanding -fPIC -shared -nostdlib \
		-fuse-ld=lld -Wl,--build-id,-z,max-page-size=16 -o $@ $<

# After the flags and sizes that fuzz_code.c describes.
$(BUILD)/fuzz/fuzz_code.corpus/%: $(BUILD)/fuzz/fuzz_elf.corpus/%
	@mkdir -p $(@D)
	$(Q){ printf '\$(if $(findstring aarch64,$*),1,0)\40\20\20\20'; \
		$(OBJCOPY) -O binary -j .text $< -; } >$@

$(BUILD)/fuzz/obj/%.o: private override CC = $(CLANG)
$(BUILD)/fuzz/obj/%.o: %.c | generated
	$(call compile,$(FUZZ_FLAGS) -fsanitize=fuzzer-no-link)

$(BUILD)/fuzz/all.a: $(FUZZ_OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzz/obj/tests/fuzz/fuzz_%.o $(BUILD)/fuzz/all.a
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_NAMES:%=$(BUILD)/fuzz/obj/tests/fuzz/fuzz_%.d)
