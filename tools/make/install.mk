# Installing and packaging. client.mk sets PREFIX, LIBDIR and INCLUDEDIR, which the pkg-config file needs too.
BINDIR ?= $(PREFIX)/bin
DIST ?= dist
PROGRAMS := $(CLI) $(BUILD)/feedfs-gpu
MANUAL := README.md LICENSE $(shell find docs -type f ! -name '*.pyc' 2>/dev/null)

# $(call each_installed,DO) calls DO with the mode, the source and the place of every installed file.
define each_installed
$(foreach file,$(PROGRAMS),$(call $(1),755,$(file),$(BINDIR)/$(notdir $(file))))
$(call $(1),755,$(CLIENT_LIBRARY),$(LIBDIR)/$(notdir $(CLIENT_LIBRARY)))
$(foreach file,$(CLIENT_HEADERS),$(call $(1),644,$(file),$(INCLUDEDIR)/$(notdir $(file))))
$(call $(1),644,$(CLIENT_PC),$(LIBDIR)/pkgconfig/feedfs.pc)
$(call $(1),755,tools/package/mount-helper.sh,$(PREFIX)/sbin/mount.fuse.feedfs)
$(call $(1),644,$(BUILD)/feedfs.1,$(PREFIX)/share/man/man1/feedfs.1)
$(call $(1),644,tools/package/completion.bash,$(PREFIX)/share/bash-completion/completions/feedfs)
$(foreach file,$(MANUAL),$(call $(1),644,$(file),$(PREFIX)/share/doc/feedfs/$(file)))
endef
install_file = install -D -m $(1) $(2) '$(DESTDIR)$(3)' || exit;
remove_file = $(RM) '$(DESTDIR)$(3)' || exit;
refresh_loader = if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then PATH=$$PATH:/sbin ldconfig; fi

.PHONY: install uninstall wheel wheel-files deb test-install
test-programs: $(BUILD)/feedfs.1

$(BUILD)/feedfs.1: tools/package/manual.sh $(CLI)
	$^ >$@

install: $(PROGRAMS) $(CLIENT_LINKS) $(CLIENT_PC) $(BUILD)/feedfs.1 ## install under PREFIX (/usr/local)
	$(call each_installed,install_file)
	sed -i 's|@BINDIR@|$(BINDIR)|' '$(DESTDIR)$(PREFIX)/sbin/mount.fuse.feedfs'
	cp -P $(CLIENT_LINKS) '$(DESTDIR)$(LIBDIR)'
	$(refresh_loader)
	$(call say,installed under $(DESTDIR)$(PREFIX))

uninstall: ## remove what install put there
	$(call each_installed,remove_file)
	$(foreach link,$(CLIENT_LINKS),$(call remove_file,,,$(LIBDIR)/$(notdir $(link))))
	find '$(DESTDIR)$(PREFIX)/share/doc/feedfs' -type d -empty -delete 2>/dev/null || true
	$(refresh_loader)

# What a wheel holds; pip asks for it through tools/package/hatch_build.py.
wheel-files: $(PROGRAMS) $(PYTHON_PACKAGE)
	$(RM) -r $(BUILD)/$@
	install -D -m 644 -t $(BUILD)/$@ tools/package/feedfs_command.py
	install -D -m 644 -t $(BUILD)/$@/feedfs $(PYTHON_MODULES)
	install -s -t $(BUILD)/$@/feedfs $(PYTHON_EXTENSION)
	install -s -D -t $(BUILD)/$@/feedfs/bin $(PROGRAMS)

wheel: $(call python_needs,wheel) ## set up and build a wheel that carries its libraries, into dist/
	$(PACKAGES_SH) install build python package
	PATH='$(VENV_BIN)':$$PATH FEEDFS_BUILD=$(BUILD) MAKEFLAGS= tools/package/wheel.sh $(DIST)

DEB_ROOT := $(BUILD)/deb
deb: ## set up and build a Debian package, into dist/
	$(PACKAGES_SH) install build run python package
	$(RM) -r $(DEB_ROOT)
	$(MAKE) -s $(PARALLEL) python install DESTDIR=$(DEB_ROOT) PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture --query DEB_HOST_MULTIARCH)
	install -D -m 644 -t $(DEB_ROOT)/usr/lib/python3/dist-packages/feedfs $(PYTHON_PACKAGE)
	tools/package/deb.sh $(DEB_ROOT) $(VERSION) $(DIST)

test-install: $(call python_needs,test) ## install a copy of the checkout in each way, and use the result
	$(PACKAGES_SH) install build run python test package
	$(RUN_TESTS) install
