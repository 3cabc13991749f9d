# `make bench` prints the table that docs/performance.md quotes. ROWS picks modules of bench/rows/.

.PHONY: bench
bench: setup
	@scripts/setup old-triton
	@scripts/setup-jax 0.9.1
	@$(SUBMAKE) all
	@$(PYTHON) -m bench.run $(ROWS)
