# Other people's programs, without the shim, with it, and under a forced spill. docs/clients.md describes the variables.

.PHONY: test-clients
test-clients: setup
	@scripts/setup libraries clients
	@scripts/setup-jax 0.9.1
	@$(SUBMAKE) all
	$(PYTEST) -n $(JOBS) -rP tests/clients $(PYTEST_FLAGS)
