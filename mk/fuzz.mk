# libFuzzer targets, under ASan and UBSan. `make test` runs each briefly, and `make fuzz` for FUZZ_SECONDS.

FUZZ_SECONDS ?= 600
FUZZ_FLAGS = -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/fuzz/obj/%.o,$(call sources,emu common) cli/triton.c tests/fuzz/fuzz.c)

.PHONY: fuzz
fuzz: setup
	$(PYTHON) -m tests.fuzz.run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Tracing the comparisons of table searches costs much and finds nothing.
$(BUILD)/fuzz/obj/emu/isa/%.o: FUZZ_TRACING = -fno-sanitize-coverage=trace-cmp

$(BUILD)/fuzz/obj/%.o: %.c
	@mkdir -p $(@D)
	@$(CCACHE) clang-22 $(LANGUAGE) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link $(FUZZ_TRACING) $(DEPENDS) -c $< -o $@

$(patsubst tests/fuzz/targets/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/targets/*.c)): \
		$(BUILD)/fuzz/%: $(BUILD)/fuzz/obj/tests/fuzz/targets/%.o $(FUZZ_OBJECTS)
	@clang-22 $(FUZZ_FLAGS) -fsanitize=fuzzer -fuse-ld=lld -o $@ $^ $(CLI_LIBS)

-include $(shell find $(BUILD)/fuzz -name '*.d' 2>/dev/null)
