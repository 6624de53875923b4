# The file system with slow reads that tests and benchmarks put under a mount.
SLOW_SOURCE := $(BUILD)/tests/support/slow_source

test-programs: $(SLOW_SOURCE)

$(SLOW_SOURCE): $(SLOW_SOURCE).o
	$(CC) $(ALL_LDFLAGS) $< $(FUSE_LIBS) -o $@

$(SLOW_SOURCE).o: ALL_CFLAGS += $(FUSE_CFLAGS)
$(SLOW_SOURCE).o: $(BUILD)/fuse-in-use
