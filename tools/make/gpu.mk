# The GPU loader. Only its kernels need CUDA: without nvcc, or with `make NVCC=`, the host does those steps.
ifeq ($(origin NVCC),undefined)
NVCC := $(shell command -v nvcc)
endif
GPU := $(BUILD)/gpu
GPU_OBJECTS := $(call objects,$(wildcard tools/gpu/*.c))
GPU_CLIENT_OBJECTS := $(GPU_OBJECTS) $(CLIENT_OBJECTS)

all: $(BUILD)/feedfs-gpu

$(BUILD)/feedfs-gpu: $(call objects,$(wildcard tools/gpu/command/*.c)) $(GPU_CLIENT_OBJECTS) $(CORE)
	$(call say,link $@)
	$(CC) $(ALL_LDFLAGS) $(filter %.o,$^) $(CORE) $(CORE_LIBS) $(CLIENT_LIBS) -o $@

# Changes only with the nvcc chosen, so that switching rebuilds what depends on it.
ifneq (nvcc=$(NVCC),$(shell cat $(GPU)/nvcc-in-use 2>/dev/null))
.PHONY: $(GPU)/nvcc-in-use
endif
$(GPU)/nvcc-in-use:
	mkdir -p $(@D)
	echo 'nvcc=$(NVCC)' >$@
$(BUILD)/tools/gpu/launch.o: $(GPU)/nvcc-in-use

ifneq ($(NVCC),)
NVCC_FLAGS = -I. -Icodec/public -fmad=false -allow-unsupported-compiler -Wno-deprecated-gpu-targets \
	-arch=$$($(NVCC) --list-gpu-arch | sort -V | head -n 1) $(if $(WERROR),-Werror all-warnings)

# A driver refuses PTX that is labelled newer than itself. The kernels use nothing after PTX 7.0 (CUDA 11.0),
# which making the cubins from the relabelled file proves.
$(GPU)/kernels.ptx: tools/gpu/kernels.cu $(GPU)/nvcc-in-use
	$(call say,compile $<)
	mkdir -p $(BUILD)/tools
	$(NVCC) $(NVCC_FLAGS) -MMD -MP -MF $(BUILD)/tools/kernels.d -ptx $< -o $@
	sed -i 's/^\.version .*/.version 7.0/' $@

$(GPU)/kernels.fatbin: $(GPU)/kernels.ptx
	$(NVCC) $(NVCC_FLAGS) -code=$$($(NVCC) --list-gpu-code | paste -sd,) -fatbin $< -o $@

$(BUILD)/tools/gpu/launch.o: $(GPU)/kernels.fatbin
$(BUILD)/tools/gpu/launch.o: private ALL_CFLAGS += -DKERNEL_IMAGES='"$(GPU)"'

test-programs: $(GPU)/prototypes.ptx
$(GPU)/prototypes.ptx: tests/gpu/prototypes.cu tools/gpu/cuda_api.h $(GPU)/nvcc-in-use
	$(NVCC) $(NVCC_FLAGS) -std=c++14 -ptx $< -o $@
endif

STAND_IN := $(GPU)/stand-in/libcuda.so.1
GPU_SAMPLE := $(GPU)/sample/sample.tfrecord $(GPU)/sample/feedfs.yaml
test-programs: $(STAND_IN) $(GPU_SAMPLE)

$(STAND_IN): $(call objects,$(wildcard tests/gpu/stand_in*.c))
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) $^ -o $@

$(GPU)/make_sample: $(BUILD)/tests/gpu/make_sample.o $(CORE)
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $^ $(CORE_LIBS) -o $@

$(GPU)/sample/sample.tfrecord: $(GPU)/make_sample
	mkdir -p $(@D)
	$< >$@

$(GPU)/sample/feedfs.yaml: tests/gpu/sample.yaml
	install -D -m 644 $< $@

$(BUILD)/tests/unit/test_stager.o: private ALL_CFLAGS += -DGPU_FOLDER='"$(abspath $(GPU))"'
$(BUILD)/tests/unit/test_stager: $(GPU_CLIENT_OBJECTS) $(STAND_IN) $(GPU_SAMPLE)
$(BUILD)/tests/unit/test_stager: UNIT_LIBS += $(CLIENT_LIBS) $(abspath $(STAND_IN)) -Wl,-rpath,$(abspath $(dir $(STAND_IN))) \
	-Wl,--wrap=client_receive,--wrap=client_is_ready,--wrap=feedfs_view_take

# A folder that can be copied to a machine with a GPU and nothing else: its `run` is the whole check.
GPU_CHECK := $(BUILD)/gpu-check
.PHONY: gpu-bundle gpu-check

gpu-bundle: $(BUILD)/feedfs-gpu $(PYTHON_PACKAGE) $(GPU_SAMPLE) ## pack gpu-check into build/gpu-check, to run elsewhere
	$(RM) -r $(GPU_CHECK)
	mkdir -p $(GPU_CHECK)/lib $(GPU_CHECK)/python/feedfs
	cp -r $(BUILD)/feedfs-gpu $(GPU)/sample $(GPU)/make_sample $(addprefix tests/gpu/,run check_loader.py jpegs.yaml) \
		$(addprefix tests/bench/,gpu_compare.py photo_peers.py) $(GPU_CHECK)
	cp -L $(PYTHON_PACKAGE) $(GPU_CHECK)/python/feedfs
	ldd $(BUILD)/feedfs-gpu $(PYTHON_EXTENSION) | \
		awk '$$3 ~ /^\// && $$1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\./ {print $$3}' | sort -u | \
		xargs cp -L -t $(GPU_CHECK)/lib
	strip --strip-debug $(GPU_CHECK)/feedfs-gpu $(GPU_CHECK)/make_sample $(GPU_CHECK)/python/feedfs/*.so

gpu-check: ## verify and time the GPU loader on a real GPU
	if [ -x $(GPU_CHECK)/run ] && { [ -z '$(NVCC)' ] || ! $(PACKAGES_SH) check build >/dev/null 2>&1; }; \
	then echo 'This machine lacks nvcc or a package, so $(GPU_CHECK) is used as it is.'; \
	else $(MAKE) $(PARALLEL) gpu-bundle; fi
	PYTHON='$(PYTHON)' $(GPU_CHECK)/run
