# `feedfs records` and `feedfs write`. They stay out of $(CORE), so the client library needs no protobuf-c.
PROTO := $(BUILD)/tools/records/example.pb-c
RECORDS_OBJECTS := $(call objects,$(wildcard tools/records/*.c)) $(PROTO).o

$(PROTO).c $(PROTO).h &: tools/records/example.proto | $(BUILD)/packages-found
	protoc-c --c_out=$(BUILD) $<

$(PROTO).o: $(PROTO).c
	$(CC) $(ALL_CFLAGS) -c $< -o $@

$(BUILD)/tools/records/encode.o $(BUILD)/tests/unit/test_example_reference.o: $(PROTO).h

$(CLI): $(RECORDS_OBJECTS)
CLI_LIBS += -lprotobuf-c

$(BUILD)/tests/unit/test_example_reference: $(PROTO).o
$(BUILD)/tests/unit/test_example_reference: UNIT_LIBS += -lprotobuf-c
