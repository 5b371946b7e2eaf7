# protobuf-c code for each NAME.proto under user/output: #include "NAME.pb-c.h".
PROTOC_C ?= protoc-c
PROTOS := $(wildcard user/output/*/*.proto)
PROTO_STEMS := $(patsubst %.proto,$(BUILD)/gen/%.pb-c,$(notdir $(PROTOS)))

GENERATED += $(PROTO_STEMS:=.h)
GENERATED_SOURCES += $(PROTO_STEMS:=.c)

vpath %.proto $(dir $(PROTOS))

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto
	$(call say,PROTO,$<)
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<
