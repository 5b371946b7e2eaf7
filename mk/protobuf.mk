# protobuf-c code for each user/output/NAME.proto: #include "NAME.pb-c.h".
PROTOC_C ?= protoc-c
PROTO_STEMS := $(patsubst user/output/%.proto,$(BUILD)/gen/%.pb-c,$(wildcard user/output/*.proto))

GENERATED += $(PROTO_STEMS:=.h)
GENERATED_SOURCES += $(PROTO_STEMS:=.c)

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: user/output/%.proto
	$(call say,PROTO,$<)
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) --proto_path=user/output --c_out=$(@D) $<
