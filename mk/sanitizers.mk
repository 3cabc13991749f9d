# The hard-use tests with both libraries built under a sanitizer. Any report fails the test that caused it.

SANITIZERS := asan ubsan tsan
.PHONY: test-sanitizers $(SANITIZERS:%=test-%)

SANITIZE_asan := address
SANITIZE_ubsan := undefined
SANITIZE_tsan := thread
SANITIZED_TESTS ?= tests/hard_use

# HIP and ROCr are not instrumented, and what they leak or race on is theirs.
SUPPRESSIONS := $(CURDIR)/tests/hard_use/suppressions
OPTIONS_asan := ASAN_OPTIONS=alloc_dealloc_mismatch=0:new_delete_type_mismatch=0 \
	LSAN_OPTIONS=suppressions=$(SUPPRESSIONS).lsan:print_suppressions=0
OPTIONS_ubsan := UBSAN_OPTIONS=print_stacktrace=1
OPTIONS_tsan := TSAN_OPTIONS=suppressions=$(SUPPRESSIONS).tsan:die_after_fork=0:halt_on_error=1

test-sanitizers: $(SANITIZERS:%=test-%)

$(SANITIZERS:%=test-%): test-%: setup
	@$(SUBMAKE) BUILD=$(BUILD)/$* WARNINGS= $(BUILD)/$*/librocshim.so $(BUILD)/$*/librocsim.so \
		CFLAGS="-O1 -g1 -fno-omit-frame-pointer -fsanitize=$(SANITIZE_$*) -fno-sanitize-recover=all"
	TEST_BUILD=$(abspath $(BUILD))/$* TEST_PRELOAD=$$($(CC) -print-file-name=lib$*.so) $(OPTIONS_$*) \
		$(PYTHON) -m pytest $(SANITIZED_TESTS) $(PYTEST_FLAGS)
