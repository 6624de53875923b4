# test_faults has each function that tests/unit/faults.c wraps fail in turn.
FAULT_FUNCTIONS = pwrite $(shell sed -n 's/^WRAP.\([a-z_]*\),.*/\1/p' tests/unit/faults.c)

$(BUILD)/tests/unit/test_faults: $(BUILD)/tests/unit/faults.o
$(BUILD)/tests/unit/test_faults: UNIT_LIBS += $(FAULT_FUNCTIONS:%=-Wl,--wrap=%)
