# 20,000 random kernels from each generator, spilled against unspilled. GENERATOR=compiled or GENERATOR=assembly runs
# one alone, and DIFFERENTIAL_FLAGS picks other batches.

GENERATOR ?= both
DIFFERENTIAL_FLAGS ?= --first 100 --batches 100

.PHONY: test-differential
test-differential: setup
	@$(SUBMAKE) all
	$(PYTHON) -m tests.emu.differential.run --generator $(GENERATOR) $(DIFFERENTIAL_FLAGS)

# The benchmark times the rewriter alone, in a program of its own.
bench: $(BUILD)/bench/rewriter
$(BUILD)/bench/rewriter: $(BUILD)/obj/bench/rows/rewriter.o $(call objects,emu)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) -o $@ $^ $(CLI_LIBS)
