# `make` builds into $(BUILD), and `make help` lists the other targets. Each file under tools/make/ adds a group.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= $(CFLAGS)
JOBS ?= $(shell nproc)

# Commands are shown with V=1. Otherwise a step says one short line, or nothing under `make -s`.
ifndef V
.SILENT:
say = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,echo '$(1)')
endif
MAKEFLAGS += --no-print-directory --no-builtin-rules

# For the second half of a target that installs packages first, which pkg-config must then be asked about anew.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

PACKAGES := libisal libzstd snappy libxxhash yaml-0.1 jansson libjpeg libpng libwebp libtiff-4 \
	sndfile vorbis opus libmpg123 sentencepiece libcurl expat

# Contraction into FMA would make a batch's bytes depend on the compiler and the CPU.
COMMON_FLAGS = -D_GNU_SOURCE -DFEEDFS_VERSION='"$(VERSION)"' -Wall -Wextra -Wshadow -pthread -fPIC \
	-fvisibility=hidden -ffp-contract=off -fno-math-errno -I. -Icodec/public -I$(BUILD) \
	$(PACKAGE_CFLAGS) $(if $(WERROR),-Werror) $(SANITIZE_FLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 $(COMMON_FLAGS) $(CFLAGS)
# $(CC) compiles the C++ too, so one variable picks the target and the sanitizers. The checks left out need a C++
# runtime that it does not link.
CXX_UNCHECKED = vptr $(if $(findstring clang,$(shell $(CC) --version)),function)
ALL_CXXFLAGS = -std=gnu++17 $(COMMON_FLAGS) $(CXX_UNCHECKED:%=-fno-sanitize=%) $(CXXFLAGS)
ALL_LDFLAGS = -pthread -Wl,--as-needed $(SANITIZE_FLAGS) $(LDFLAGS)
PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null) \
	-DSENTENCEPIECE_VERSION='"$(shell pkg-config --modversion sentencepiece 2>/dev/null)"' \
	-DMPG123_RELEASE='"$(shell pkg-config --modversion libmpg123 2>/dev/null)"'
CORE_LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lgif -lfarmhash -lstdc++ -ldl -lm
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)

sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cc' 2>/dev/null))
objects = $(patsubst %,$(BUILD)/%.o,$(basename $(1)))

# Everything below the FUSE calls: shared by the command, the client library and the unit tests.
CORE := $(BUILD)/libcore.a
CORE_SOURCES := $(filter-out fs/mount/%,$(call sources,codec cache fs))

.PHONY: all clean help
.SECONDARY:
.DELETE_ON_ERROR:
all: $(CORE) ## build the programs and libraries; installs nothing

$(BUILD)/%.o: %.c | $(BUILD)/packages-found
	$(call say,compile $<)
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/%.o: %.cc | $(BUILD)/packages-found
	$(call say,compile $<)
	mkdir -p $(@D)
	$(CC) $(ALL_CXXFLAGS) -MMD -MP -c $< -o $@

$(CORE): $(call objects,$(CORE_SOURCES))
	$(RM) $@
	$(AR) rcsT $@ $^

clean: ## remove what was built
	$(RM) -r $(BUILD)

help:
	grep -hE '^[a-z-]+:.* ## ' Makefile tools/make/*.mk | sed 's/:.* ## /:/' | \
		awk -F: '{printf "make %-17s%s\n", $$1, $$2}'

# These use what the other files define.
LAST_FILES := $(wildcard $(addprefix tools/make/,setup.mk test.mk fuzz.mk aarch64.mk lint.mk install.mk))
include $(filter-out $(LAST_FILES),$(sort $(wildcard tools/make/*.mk))) $(LAST_FILES)
-include $(shell find $(addprefix $(BUILD)/,codec cache fs tools tests) -name '*.d' 2>/dev/null)
