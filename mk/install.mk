# Sonames, `make install` and `make uninstall`, and the packages that are made from an install.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share

SOVERSION := 0
LIBRARIES := librocshim.so librocsim.so
SHIM_LDFLAGS += -Wl,-soname,librocshim.so.$(SOVERSION)
SIM_LDFLAGS += -Wl,-soname,librocsim.so.$(SOVERSION)

# A program that is linked against the build folder asks for the soname.
all: $(LIBRARIES:%=$(BUILD)/%.$(SOVERSION))
$(BUILD)/%.so.$(SOVERSION): | $(BUILD)/%.so
	@ln -sfn $*.so $@

# The command finds the libraries by a path from its own folder. It knows the usual ones; another is compiled in.
LIBDIR_FROM_BINDIR := $(shell realpath -ms --relative-to=$(call quoted,$(BINDIR)) $(call quoted,$(LIBDIR)))
ifneq ($(filter-out ../lib ../lib64 ../lib/x86_64-linux-gnu,$(LIBDIR_FROM_BINDIR)),)
.PHONY: unusual-libdir
$(BUILD)/obj/cli/preload.o: unusual-libdir
$(BUILD)/obj/cli/preload.o: EXTRA_CFLAGS += -DROCSHIM_LIBRARY_FOLDER=$(call quoted,"$(LIBDIR_FROM_BINDIR)")
endif

INSTALL_SETTINGS = $(foreach name,BUILD VERSION SOVERSION DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR, \
	$(name)=$(call quoted,$($(name))))

.PHONY: install uninstall deb wheel version

install: all
	@$(INSTALL_SETTINGS) packaging/install add

uninstall:
	@$(INSTALL_SETTINGS) packaging/install remove

deb:
	@MAKE='$(MAKE)' BUILD='$(BUILD)' VERSION=$(VERSION) packaging/deb '$(BUILD)/dist'

wheel:
	@python3 packaging/wheel_backend.py '$(BUILD)/dist'

version:
	@echo $(VERSION)
