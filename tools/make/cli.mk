# The feedfs command, the one program that links libfuse. To build against another libfuse:
#   PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make BUILD=build/other
CLI := $(BUILD)/feedfs
CLI_OBJECTS := $(call objects,$(call sources,tools/cli fs/mount) tools/client/folder.c)

FUSE_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags fuse3 2>/dev/null))
FUSE_FOLDER := $(shell pkg-config --variable=libdir fuse3 2>/dev/null)
# pkg-config gives -L only for a folder that the loader does not search. The library is then named by its path,
# so that nothing else is taken from that folder when linking.
ifeq ($(strip $(shell pkg-config --libs-only-L fuse3 2>/dev/null)),)
FUSE_LIBS := -lfuse3
else
FUSE_LIBS := $(FUSE_FOLDER)/libfuse3.so -Wl,-rpath,$(FUSE_FOLDER)
endif

all: $(CLI)

$(CLI): $(CLI_OBJECTS) $(CORE)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(CORE) $(CORE_LIBS) $(CLI_LIBS) $(FUSE_LIBS) -o $@

$(BUILD)/tests/unit/test_nodes: $(BUILD)/fs/mount/nodes.o
$(BUILD)/tests/unit/test_reader_guess: $(BUILD)/fs/mount/reader_guess.o

$(call objects,$(wildcard fs/mount/*.c)): ALL_CFLAGS += $(FUSE_CFLAGS)
$(call objects,$(wildcard fs/mount/*.c)): $(BUILD)/fuse-in-use

# Changes only with the libfuse chosen, so that switching rebuilds what depends on it.
FUSE_IN_USE := $(FUSE_FOLDER) $(shell pkg-config --modversion fuse3 2>/dev/null)
ifneq ($(FUSE_IN_USE),$(shell cat $(BUILD)/fuse-in-use 2>/dev/null))
.PHONY: $(BUILD)/fuse-in-use
endif
$(BUILD)/fuse-in-use:
	@mkdir -p $(@D)
	@echo '$(FUSE_IN_USE)' >$@
