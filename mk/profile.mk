# pprof files are gzipped.
PACKAGES += zlib

# The pairer stores its clock a word at a time; a vector load of it would stall on those stores.
$(BUILD)/obj/user/pair/%.o $(BUILD)/obj/user/profile/sums.o: \
	override CFLAGS += -fno-tree-vectorize -fno-tree-slp-vectorize

# The parts of the HTML report, as lists of bytes for an initializer.
PAGE_PARTS := $(patsubst user/output/tree/%,$(BUILD)/gen/%.inc,$(wildcard user/output/tree/html_page.*))
GENERATED += $(PAGE_PARTS)

# -MMD leaves out system directories, and gen/ is one.
$(BUILD)/obj/user/output/tree/html.o $(BUILD)/asan/user/output/tree/html.o: $(PAGE_PARTS)

$(BUILD)/gen/html_page.%.inc: user/output/tree/html_page.%
	$(call say,EMBED,$<)
	@mkdir -p $(@D)
	$(Q)od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@
