lint_files = $(sort $(shell find codec cache fs tools tests docs .ci -type f \( $(1) \) 2>/dev/null))
LINT_C = $(call lint_files,-name '*.c')
LINT_CXX = $(call lint_files,-name '*.cc')
LINT_HEADERS = $(call lint_files,-name '*.h')
LINT_PYTHON = $(call lint_files,-name '*.py' -o -name '*.pyi')
LINT_CFLAGS = $(ALL_CFLAGS) $(FUSE_CFLAGS) -Itools/client $(addprefix -isystem ,$(PYTHON_INCLUDE)) -DGPU_FOLDER='""'

.PHONY: lint lint-format lint-tidy lint-headers lint-layers lint-shell lint-python
lint: $(call python_needs,test) $(call python_needs,lint) ## set up and run the formatters' checks and the linters
	$(PACKAGES_SH) install build python test lint
	$(MAKE) $(PARALLEL) --keep-going --output-sync lint-format lint-layers lint-shell lint-python lint-headers lint-tidy
	echo 'lint found nothing'

lint-format:
	clang-format --dry-run -Werror $(LINT_C) $(LINT_CXX) $(LINT_HEADERS) $(call lint_files,-name '*.cu')

lint-layers:
	tools/make/layers.sh

lint-shell:
	shellcheck $(call lint_files,-name '*.sh' -o -name '*.bash' -o -name '*.bats' -o -name run)

# One run of mypy cannot take two files named conftest.py.
MYPY = $(VENV_BIN)/mypy --cache-dir $(BUILD)/mypy --no-error-summary
lint-python:
	$(VENV_BIN)/ruff check --quiet --no-cache $(LINT_PYTHON)
	$(VENV_BIN)/ruff format --quiet --no-cache --diff $(LINT_PYTHON)
	$(MYPY) $(filter-out tests/stores/%,$(LINT_PYTHON))
	$(MYPY) $(filter tests/stores/%,$(LINT_PYTHON))

# A file that passed is checked again only after it, a header or the settings change.
lint-headers: $(LINT_HEADERS:%=$(BUILD)/lint/%.alone)
$(BUILD)/lint/%.alone: % $(LINT_HEADERS) | $(PROTO).h
	echo '#include "$<"' | $(CC) $(LINT_CFLAGS) -Werror -fsyntax-only -x c -
	mkdir -p $(@D) && touch $@

lint-tidy: $(patsubst %,$(BUILD)/lint/%.tidy,$(LINT_C) $(LINT_CXX))
$(BUILD)/lint/%.tidy: % $(LINT_HEADERS) .clang-tidy | $(PROTO).h
	mkdir -p $(@D)
	clang-tidy --quiet $< -- $(if $(filter %.cc,$<),$(ALL_CXXFLAGS),$(LINT_CFLAGS)) >$@ 2>&1 || \
		{ grep -v 'warnings generated' $@; false; }

.PHONY: format
format: $(call python_needs,lint) ## format the C and Python files
	clang-format -i $(LINT_C) $(LINT_CXX) $(LINT_HEADERS) $(call lint_files,-name '*.cu')
	$(VENV_BIN)/ruff format --quiet --no-cache $(LINT_PYTHON)
