# 20,000 random kernels, spilled against unspilled. DIFFERENTIAL_FLAGS picks other batches.

DIFFERENTIAL_FLAGS ?= --first 100 --batches 100

.PHONY: test-differential
test-differential: setup
	@$(SUBMAKE) all
	TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) -m tests.differential.run $(DIFFERENTIAL_FLAGS)
