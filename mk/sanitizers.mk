# The hard-use tests with both libraries built under sanitizers. Any report fails the test that caused it.
# ASan and UBSan share a build.

.PHONY: test-sanitizers test-asan test-ubsan test-tsan

SANITIZE_asan := address,undefined
SANITIZE_tsan := thread
SANITIZED_TESTS ?= tests/shim/hard_use

SUPPRESSIONS := $(CURDIR)/tests/shim/hard_use/suppressions
OPTIONS_asan := ASAN_OPTIONS=alloc_dealloc_mismatch=0:new_delete_type_mismatch=0 UBSAN_OPTIONS=print_stacktrace=1 \
	LSAN_OPTIONS=suppressions=$(call quoted,"$(SUPPRESSIONS).lsan"):print_suppressions=0
OPTIONS_tsan := TSAN_OPTIONS=suppressions=$(call quoted,"$(SUPPRESSIONS).tsan"):die_after_fork=0:halt_on_error=1

test-sanitizers: test-asan test-tsan
test-ubsan: test-asan

test-asan test-tsan: test-%: setup
	@$(SUBMAKE) sanitized-$*
	TEST_BUILD="$$TEST_BUILD/$*" TEST_PRELOAD=$$($(CC) -print-file-name=lib$*.so) $(OPTIONS_$*) \
		$(PYTHON) -m pytest $(SANITIZED_TESTS) $(PYTEST_FLAGS)

sanitized-%:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/$* WARNINGS= $(BUILD)/$*/librocshim.so $(BUILD)/$*/librocsim.so \
		CFLAGS="-O1 -g1 -fno-omit-frame-pointer -fsanitize=$(SANITIZE_$*) -fno-sanitize-recover=all"

# The vector ALU's routines touch only a wave's registers, and would take most of the build's time.
ifneq ($(findstring -fsanitize,$(CFLAGS)),)
$(BUILD)/obj/sim/vector/routines/%.o: EXTRA_CFLAGS += -fno-sanitize=all
endif
