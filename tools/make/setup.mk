# System packages and Python environments. With VENV=FOLDER that environment is used as it is.
PACKAGES_SH := CC='$(CC)' tools/make/packages.sh

$(BUILD)/packages-found: tools/make/packages.sh
	$(PACKAGES_SH) check build
	mkdir -p $(@D)
	touch $@

# $(call python_needs,GROUP) is a prerequisite that puts tests/requirements/GROUP.txt into $(VENV).
ifndef VENV
OWN_VENV ?= build/venv
VENV := $(OWN_VENV)
python_needs = $(VENV)/has-$(1)

$(VENV)/pyvenv.cfg:
	$(PACKAGES_SH) install run python
	python3 -m venv $(VENV)

$(VENV)/has-%: tests/requirements/%.txt $(VENV)/pyvenv.cfg
	echo "Installing with pip into $(VENV): $$(sed "/^#/d; s/;.*//" $< | xargs)"
	flock $(VENV) $(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
endif
VENV_BIN := $(abspath $(VENV))/bin
