# libfeedfs, and the Python package, whose extension holds the same code. Neither links libfuse.
CLIENT_SONAME := libfeedfs.so.0
CLIENT_LIBRARY := $(BUILD)/libfeedfs.so.$(VERSION)
CLIENT_LINKS := $(BUILD)/$(CLIENT_SONAME) $(BUILD)/libfeedfs.so
CLIENT_HEADERS := tools/client/feedfs.h codec/public/feedfs_types.h
CLIENT_PC := $(BUILD)/feedfs.pc
CLIENT_OBJECTS := $(call objects,$(wildcard tools/client/*.c))
CLIENT_LIBS += -ldl

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

# $(BUILD)/python/feedfs can be imported as it is: PYTHONPATH=build/python. One build suits every Python 3.9+.
PYTHON ?= python3
PYTHON_INCLUDE := $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)
PYTHON_CFLAGS := $(addprefix -isystem ,$(PYTHON_INCLUDE))
PYTHON_OBJECTS := $(call objects,$(wildcard tools/python/native/*.c))
PYTHON_EXTENSION := $(BUILD)/python/feedfs/_native.abi3.so
PYTHON_MODULES := $(patsubst tools/%,$(BUILD)/%,$(wildcard $(addprefix tools/python/feedfs/,*.py *.pyi py.typed)))
PYTHON_PACKAGE := $(PYTHON_MODULES) $(PYTHON_EXTENSION)

.PHONY: python
all: $(CLIENT_LINKS) $(CLIENT_PC) $(if $(wildcard $(PYTHON_INCLUDE)/Python.h),python)
test-programs: python
python: $(PYTHON_PACKAGE) ## build the Python package into build/python

link_shared = $(CC) -shared $(ALL_LDFLAGS) -Wl,--version-script=$(filter %.map,$^) $(filter %.o,$^) $(CORE) \
	$(CORE_LIBS) $(CLIENT_LIBS) -o $@

# The stager's objects are named by a later file.
.SECONDEXPANSION:
$(CLIENT_LIBRARY): $(CLIENT_OBJECTS) $$(GPU_OBJECTS) $(CORE) tools/client/exports.map
	$(call say,link $@)
	$(link_shared) -Wl,-soname,$(CLIENT_SONAME)

$(PYTHON_EXTENSION): $(PYTHON_OBJECTS) $(CLIENT_OBJECTS) $$(GPU_OBJECTS) $(CORE) tools/python/native/exports.map
	$(call say,link $@)
	mkdir -p $(@D)
	$(link_shared)

$(CLIENT_LINKS): $(CLIENT_LIBRARY)
	ln -sf $(<F) $@

$(PYTHON_OBJECTS): ALL_CFLAGS += $(PYTHON_CFLAGS)

$(PYTHON_MODULES): $(BUILD)/%: tools/%
	mkdir -p $(@D)
	ln -sfr $< $@

# Written anew whenever the folders differ from those that it names.
CLIENT_PC_TEXT = sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	-e 's|@VERSION@|$(VERSION)|' tools/client/feedfs.pc.in
ifneq ($(shell $(CLIENT_PC_TEXT)),$(shell cat $(CLIENT_PC) 2>/dev/null))
.PHONY: $(CLIENT_PC)
endif
$(CLIENT_PC):
	mkdir -p $(@D)
	$(CLIENT_PC_TEXT) >$@

$(BUILD)/tests/unit/test_client $(BUILD)/tests/unit/test_engine: $(CLIENT_OBJECTS)
