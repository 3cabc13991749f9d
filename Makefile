# `make` builds the two libraries and the command, and downloads nothing. docs/development.md lists the other targets.

VERSION := 0.1.0
# Other tools export a BUILD of their own, so only make's command line sets ours, even under `make -e`.
ifneq ($(origin BUILD),command line)
override BUILD := build
endif
ifneq ($(words $(BUILD)),1)
$(error BUILD='$(BUILD)': make needs one folder whose path has no space; a relative path will do)
endif
export TEST_BUILD := $(abspath $(BUILD))
DEPS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rocshim
export DEPS

# Headers and the GPU compiler come from `make setup`, or else from an installed ROCm.
quoted = '$(subst ','\'',$(1))'
find_rocm = $(shell ROCM_PATH=$(call quoted,$(ROCM_PATH)) packaging/find-rocm $(1))
ifndef ROCM_INCLUDE
ROCM_INCLUDE := $(if $(shell ls -d $(call quoted,$(DEPS)/include/hip) 2>/dev/null),$(DEPS)/include,$(or \
	$(call find_rocm,include),/usr/include))
endif
ifndef GPU_CLANG
GPU_CLANG := $(call quoted,$(or $(shell command -v clang-22),$(call find_rocm,clang),clang))
endif
CCACHE ?= $(if $(shell command -v ccache),ccache)
export CCACHE_BASEDIR := $(CURDIR)
PYTHON := $(call quoted,$(DEPS)/venv/bin/python)

CFLAGS ?= -O2 -g1
WARNINGS ?= -Wall -Wextra -Werror
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -D__HIP_PLATFORM_AMD__ -DROCSHIM_VERSION='"$(VERSION)"' -I. -Iinclude \
	-I$(BUILD)/generated $(if $(filter-out /usr/include,$(ROCM_INCLUDE)),-isystem $(call quoted,$(ROCM_INCLUDE)))
CODEGEN = -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -pthread -fdebug-prefix-map=$(call quoted,$(CURDIR))=.
# A dependency file names its object through the variable, so it holds however BUILD is spelt.
DEPENDS = -MMD -MP -MT '$$(BUILD)/$(patsubst $(BUILD)/%,%,$@)'
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--gc-sections,--as-needed

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))

SHIM_OBJECTS := $(call objects,shim emu common)
SIM_OBJECTS := $(call objects,sim emu/isa common)
CLI_OBJECTS := $(call objects,cli emu common)
SHIM_LIBS := -ldl -lm
SIM_LIBS := -ldl -lm
CLI_LIBS := -lelf -ljson-c -ldl -lm

.PHONY: all clean
.DELETE_ON_ERROR:
all: $(BUILD)/librocshim.so $(BUILD)/librocsim.so $(BUILD)/rocshim

include $(sort $(wildcard mk/*.mk))

# A fragment adds flags for its own objects through EXTRA_CFLAGS.
$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC   $<"
	@$(CCACHE) $(CC) $(LANGUAGE) $(CODEGEN) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(EXTRA_CFLAGS) $(DEPENDS) -c $< -o $@

$(BUILD)/librocshim.so: $(SHIM_OBJECTS)
	@echo "LINK $@"
	@$(LINK) -shared $(SHIM_LDFLAGS) -o $@ $(filter %.o,$^) $(SHIM_LIBS)

$(BUILD)/librocsim.so: $(SIM_OBJECTS)
	@echo "LINK $@"
	@$(LINK) -shared $(SIM_LDFLAGS) -o $@ $(filter %.o,$^) $(SIM_LIBS)

$(BUILD)/rocshim: $(CLI_OBJECTS)
	@echo "LINK $@"
	@$(LINK) -o $@ $(filter %.o,$^) $(CLI_LIBS)

# Any other folder may hold more than a build.
clean:
ifeq ($(abspath $(BUILD)),$(abspath build))
	rm -rf build
else
	$(error `make clean` removes only the checkout's own build folder: remove $(BUILD) yourself)
endif

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
