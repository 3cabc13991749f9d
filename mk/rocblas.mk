# rocBLAS's own test program on the software GPU, plain and spilled. Set-up downloads about 8 GB for it.

.PHONY: test-rocblas
test-rocblas: setup
	@scripts/setup libraries rocblas-tests
	@$(SUBMAKE) all
	$(PYTEST) -m external -rP tests/rocblas $(PYTEST_FLAGS)
