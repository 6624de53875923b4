# The library that stands in for an old kernel, or for a host with a floating-point mode of its own.
ODD_HOST_LIBRARY := $(BUILD)/tests/support/odd_host.so

test-programs: $(ODD_HOST_LIBRARY)

# Without sanitizers, since it is also preloaded into programs that have none.
$(ODD_HOST_LIBRARY): tests/support/odd_host.c tests/support/odd_floats.h
	mkdir -p $(@D)
	$(CC) $(filter-out $(SANITIZE_FLAGS),$(ALL_CFLAGS)) -shared $< -lm -o $@

# This test has more cores than the machine.
$(BUILD)/tests/unit/test_affinity: UNIT_LIBS += -Wl,--wrap=sched_getaffinity,--wrap=sched_setaffinity,--wrap=fopen
