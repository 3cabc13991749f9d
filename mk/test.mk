# Set-up, the demo and the default test suites. Each entry point runs set-up first and builds in a second make, which
# then finds the headers that set-up installed.

JOBS ?= $(shell nproc)
SUBMAKE = $(MAKE) --no-print-directory -j$(JOBS)
PYTEST = $(PYTHON) -m pytest
UNIT_SUITES := common emu shim sim

.PHONY: setup demo test test-unit test-python test-slow $(UNIT_SUITES:%=test-unit-%)

setup:
	@scripts/setup
	@$(PYTHON) -m tests.support.runtimes

demo: setup
	@$(SUBMAKE) all
	@demo/run $(BUILD)

test: setup
	@$(SUBMAKE) all $(UNIT_SUITES:%=$(BUILD)/tests/unit-%)
	@$(MAKE) --no-print-directory test-unit test-python

test-unit: $(UNIT_SUITES:%=test-unit-%)

$(UNIT_SUITES:%=test-unit-%): test-unit-%: $(BUILD)/tests/unit-%
	$< --jobs $(JOBS) $(CRITERION_FLAGS)

test-python: all
	$(PYTEST) -n $(JOBS) $(PYTEST_FLAGS)

test-slow: setup
	@scripts/setup libraries old-triton
	@$(SUBMAKE) all
	$(PYTEST) -n $(JOBS) -m slow $(PYTEST_FLAGS)

# A part's Criterion suite is each test_*.c under its folder in tests/, with its helper.
UNIT_HELPER_emu := tests/emu/sample.c
UNIT_HELPER_sim := tests/sim/lone_wave.c
unit_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(shell find tests/$(1) -name 'test_*.c')) $(UNIT_HELPER_$(1)))

# A suite links against an archive, so it gets only the objects that it uses, hidden symbols included.
UNIT_PARTS_common := common
UNIT_PARTS_emu := emu common
UNIT_PARTS_sim := sim emu/isa common
UNIT_PARTS_shim := shim emu common

$(BUILD)/obj/tests/%.o: WARNINGS =
$(BUILD)/obj/tests/%.o: EXTRA_CFLAGS += -O0

define unit_suite
$(BUILD)/tests/lib$(1).a: $(call objects,$(UNIT_PARTS_$(1)))
	@mkdir -p $$(@D)
	@rm -f $$@ && $(AR) qcsT $$@ $$^

$(BUILD)/tests/unit-$(1): $(call unit_objects,$(1)) $(BUILD)/tests/lib$(1).a
	@echo "LINK $$@"
	@$$(LINK) -Wl,--no-gc-sections -o $$@ $$(filter %.o,$$^) $$(filter %.a,$$^) -lcriterion $(SHIM_LIBS)
endef
$(foreach suite,$(UNIT_SUITES),$(eval $(call unit_suite,$(suite))))
