# Cross-builds for aarch64 against Debian's arm64 libraries, and tests under qemu-user.
AARCH64 := build/aarch64
AARCH64_ROOT := $(abspath $(AARCH64))/sysroot
AARCH64_LIBS := $(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu:$(AARCH64_ROOT)/lib/aarch64-linux-gnu
AARCH64_UNIT := $(addprefix tests/unit/test_,batch_file edits example_reference host_mode index_format jpeg kernels motions picture_decode \
	picture_steps random spec string_decoders warp)
AARCH64_PROGRAMS := feedfs $(AARCH64_UNIT)

$(AARCH64)/has-sysroot: tools/make/sysroot.sh tools/make/packages.sh
	$< arm64 $(AARCH64_ROOT) libcmocka-dev $$(awk '$$1 == "build" && $$2 ~ /^lib/ {print $$2}' $(word 2,$^))
	touch $@

# What the tests take for a build: a script in the place of each program.
$(AARCH64)/emulated/%:
	mkdir -p $(@D)
	printf '#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="%s" -E GCONV_PATH="%s" "%s" "$$@"\n' \
		'$(AARCH64_LIBS)' '$(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu/gconv' '$(abspath $(AARCH64))/$*' >$@
	chmod +x $@

.PHONY: test-aarch64
test-aarch64: $(call python_needs,test) $(AARCH64)/has-sysroot $(AARCH64_PROGRAMS:%=$(AARCH64)/emulated/%) ## cross-build, and test the codec and the golden bytes under qemu
	$(PACKAGES_SH) install build run aarch64
	PKG_CONFIG_SYSROOT_DIR=$(AARCH64_ROOT) PKG_CONFIG_PATH= \
		PKG_CONFIG_LIBDIR=$(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(AARCH64_ROOT)/usr/share/pkgconfig \
		$(MAKE) $(PARALLEL) $(AARCH64_PROGRAMS:%=$(AARCH64)/%) BUILD=$(AARCH64) --assume-old=$(AARCH64)/packages-found \
		CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CFLAGS=-O2 \
		CPPFLAGS='$(addprefix -isystem $(AARCH64_ROOT)/usr/include,/ /aarch64-linux-gnu)' \
		LDFLAGS='-L$(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu -Wl,-rpath-link,$(AARCH64_LIBS)'
	$(RUN_TESTS) --build $(AARCH64)/emulated $(AARCH64_UNIT:%=%.c) tests/python/test_golden.py
