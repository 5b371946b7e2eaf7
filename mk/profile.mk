# pprof files are gzipped.
PACKAGES += zlib

# The pairer stores its clock a word at a time; a vector load of it would stall on those stores.
$(BUILD)/obj/user/pair/%.o $(BUILD)/obj/user/profile/sums.o: \
	override CFLAGS += -fno-tree-vectorize -fno-tree-slp-vectorize

# The parts of the HTML report, as lists of bytes for an initializer. The scripts run in this order.
PAGE := user/output/tree/page
PAGE_PARTS := $(foreach kind,html css js,$(BUILD)/gen/page.$(kind).inc)
GENERATED += $(PAGE_PARTS)

$(BUILD)/gen/page.html.inc: $(PAGE)/page.html
$(BUILD)/gen/page.css.inc: $(PAGE)/page.css
$(BUILD)/gen/page.js.inc: $(foreach name,data parts graphs flame table detail main,$(PAGE)/$(name).js)
$(PAGE_PARTS):
	$(call say,EMBED,$@)
	@mkdir -p $(@D)
	$(Q)od -An -v -tu1 $^ | sed 's/[0-9][0-9]*/&,/g' > $@

# -MMD leaves out system directories, and gen/ is one.
$(BUILD)/obj/user/output/tree/html.o $(BUILD)/asan/user/output/tree/html.o: $(PAGE_PARTS)
