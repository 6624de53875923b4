# The library that holds threads up, to show what a test or the product assumes about their order.
LATE_THREADS_LIBRARY := $(BUILD)/tests/support/late_threads.so

test-programs: $(LATE_THREADS_LIBRARY)

# Without sanitizers, since it is also preloaded into programs that have none.
$(LATE_THREADS_LIBRARY): tests/support/late_threads.c
	mkdir -p $(@D)
	$(CC) $(filter-out $(SANITIZE_FLAGS),$(ALL_CFLAGS)) -shared $< -ldl -o $@
