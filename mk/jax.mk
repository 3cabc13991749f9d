# The real JAX with AMD's plugin, on the software GPU or the card. docs/jax.md describes the variables.

JAX_VERSION ?= 0.9.1
JAX_GPUS ?= $(or $(CARD),gfx1201 gfx1100 gfx942)
CARD = $(if $(TEST_HARDWARE),$(shell TEST_HARDWARE="$(TEST_HARDWARE)" TEST_ROCM="$(TEST_ROCM)" $(PYTHON) -m tests.support.hardware))
WITH_JAX = scripts/with-jax $(JAX_VERSION)

.PHONY: test-jax test-jax-quick check-jax-skips
test-jax: setup
	@scripts/setup-jax $(JAX_VERSION)
	@$(SUBMAKE) all
	for gpus in $(JAX_GPUS); do $(WITH_JAX) ROCSIM_GPUS=$$gpus -m pytest -q --capture=sys tests/jax $(PYTEST_FLAGS) || exit; done
	$(if $(CARD),,$(WITH_JAX) ROCSIM_GPUS=$(lastword $(JAX_GPUS)) ROCSIM_EXECUTE=0 -m pytest -q --capture=sys tests/jax $(PYTEST_FLAGS))
ifdef JAX_SRC
	for gpus in $(JAX_GPUS); do \
		$(PYTHON) scripts/jax_suite.py $(JAX_VERSION) '$(JAX_SRC)' $$gpus $(JAX_GROUPS) || exit; \
	done
endif

# CI's part: one chip, and of Pallas's fused attention the one case that spills on every chip.
test-jax-quick: setup
	@scripts/setup-jax $(JAX_VERSION)
	@$(SUBMAKE) all
	$(WITH_JAX) ROCSIM_GPUS=$(firstword $(JAX_GPUS)) -m pytest -q --capture=sys tests/jax \
		-k 'not test_fused_attention or oversized' $(PYTEST_FLAGS)

check-jax-skips: setup
	PYTHONPATH=python $(PYTHON) scripts/check_skips.py $(if $(JAX_SRC),'$(JAX_SRC)')
