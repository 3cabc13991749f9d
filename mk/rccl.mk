# The real RCCL and AMD's own tests of it, on virtual GPUs of the software GPU. It prints how many cases each ran.

.PHONY: test-rccl
test-rccl:
	@scripts/setup libraries rccl-tests
	@$(SUBMAKE) all
	$(PYTEST) -m external -rP tests/shim/collectives $(PYTEST_FLAGS)
