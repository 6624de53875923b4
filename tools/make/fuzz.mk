# Each tests/fuzz/fuzz_NAME.c is one libFuzzer program. They share a build of their own, made by clang.
FUZZ_BUILD ?= build/fuzz
FUZZ_SECONDS ?= 600
FUZZ_RUNS ?= 3000
FUZZ_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
RUN_FUZZERS = PYTHONPATH=tests $(VENV_BIN)/python -B tests/fuzz/drive.py $(FUZZ_BUILD)/tests/fuzz $(FUZZERS) \
	--jobs $(JOBS)

.PHONY: fuzz test-fuzz fuzz-build fuzz-programs
fuzz-programs: $(FUZZ_PROGRAMS)

$(FUZZ_PROGRAMS): %: %.o $(call objects,tests/fuzz/harness.c tests/fuzz/pipeline.c) $(CORE)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -Wl,--wrap=usleep $^ $(CORE_LIBS) -lz -o $@

fuzz-build: $(call python_needs,test)
	$(PACKAGES_SH) install build run fuzz
	$(MAKE) $(PARALLEL) fuzz-programs BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='-O1 -g1' \
		SANITIZE=fuzzer-no-link,address,undefined

fuzz: fuzz-build ## fuzz each parser for FUZZ_SECONDS (600), going on from the last time
	$(RUN_FUZZERS) --keep $(FUZZ_BUILD)/long --seconds $(FUZZ_SECONDS)

test-fuzz: fuzz-build ## fuzz each parser briefly, from its seeds
	$(RM) -r $(FUZZ_BUILD)/short
	$(RUN_FUZZERS) --keep $(FUZZ_BUILD)/short --runs $(FUZZ_RUNS)
