# The programs and libraries that tests run.

# Each tests/unit/test_NAME.c is one cmocka program, $(BUILD)/tests/unit/test_NAME.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

$(UNIT_TESTS): %: %.o $(CORE)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(CORE) $(CORE_LIBS) $(UNIT_LIBS) -lcmocka -o $@

.PHONY: unit-programs
unit-programs: $(UNIT_TESTS)

# This test pretends to have more cores than the machine.
$(BUILD)/tests/unit/test_affinity: UNIT_LIBS += -Wl,--wrap=sched_getaffinity,--wrap=sched_setaffinity,--wrap=fopen

# These pretend to have NUMA nodes and huge pages, and slow rows.
$(BUILD)/tests/unit/test_slots: UNIT_LIBS += -Wl,--wrap=machine_node,--wrap=huge_pages_populate
$(BUILD)/tests/unit/test_crews: UNIT_LIBS += -Wl,--wrap=decoder_fill

# This one stalls a thread between two locks.
$(BUILD)/tests/unit/test_source_ahead: UNIT_LIBS += -Wl,--wrap=pthread_mutex_unlock

# Libraries that tests preload. They have no sanitizers, since they also go into programs that have none.
PRELOADS := $(patsubst %,$(BUILD)/tests/support/%.so,cluster_node late_threads odd_host odd_libjpeg)

$(PRELOADS): $(BUILD)/%.so: %.c tests/support/odd_floats.h
	mkdir -p $(@D)
	$(CC) $(filter-out $(SANITIZE_FLAGS),$(ALL_CFLAGS)) -shared $< -Wl,--as-needed -ldl -lm -o $@

# The file system with slow reads that tests and benchmarks put under a mount.
SLOW_SOURCE := $(BUILD)/tests/support/slow_source

$(SLOW_SOURCE): $(SLOW_SOURCE).o
	$(CC) $(ALL_LDFLAGS) $< $(FUSE_LIBS) -o $@

$(SLOW_SOURCE).o: ALL_CFLAGS += $(FUSE_CFLAGS)
$(SLOW_SOURCE).o: $(BUILD)/fuse-in-use

test-programs: $(PRELOADS) $(SLOW_SOURCE)

# Makes single calls to a store.
REMOTE_PROBE := $(BUILD)/tests/support/remote_probe

$(REMOTE_PROBE): $(REMOTE_PROBE).o $(CORE)
	$(CC) $(ALL_LDFLAGS) $< $(CORE) $(CORE_LIBS) -o $@

test-programs: $(REMOTE_PROBE)
