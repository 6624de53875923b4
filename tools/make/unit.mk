# Each tests/unit/test_NAME.c is one cmocka program, $(BUILD)/tests/unit/test_NAME.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

$(UNIT_TESTS): %: %.o $(CORE)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(CORE) $(CORE_LIBS) $(UNIT_LIBS) -lcmocka -o $@

.PHONY: unit-programs
unit-programs: $(UNIT_TESTS)
