# `make` builds into $(BUILD). Each file under tools/make/ adds one group of targets.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

PACKAGES := libisal libzstd libxxhash yaml-0.1 jansson libjpeg libpng libwebp

# Contraction into FMA would make a batch's bytes depend on the compiler and the CPU.
ALL_CFLAGS = -std=gnu11 -D_GNU_SOURCE -DFEEDFS_VERSION='"$(VERSION)"' -Wall -Wextra -Wshadow -pthread -fPIC \
	-fvisibility=hidden -ffp-contract=off -fno-math-errno -I. -Icodec/public -I$(BUILD) \
	$(PACKAGE_CFLAGS) $(if $(WERROR),-Werror) $(SANITIZE_FLAGS) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread -Wl,--as-needed $(SANITIZE_FLAGS) $(LDFLAGS)
PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)
CORE_LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lfarmhash -lm
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))

# Everything below the FUSE calls: shared by the command, the client library and the unit tests.
CORE := $(BUILD)/libcore.a
CORE_SOURCES := $(filter-out fs/mount/%,$(call sources,codec cache fs))

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:
all: $(CORE)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(CORE): $(call objects,$(CORE_SOURCES))
	$(RM) $@
	$(AR) rcsT $@ $^

clean:
	$(RM) -r $(BUILD)

include $(sort $(wildcard tools/make/*.mk))
-include $(shell find $(addprefix $(BUILD)/,codec cache fs tools tests) -name '*.d' 2>/dev/null)
