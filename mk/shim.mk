# The shim's hooks stay in the HSA runtime's table and in other libraries' hands, so it is never unloaded.
SHIM_LDFLAGS += -Wl,-z,nodelete,-Bsymbolic-functions

$(BUILD)/generated/signatures.def: shim/trace/prototypes.h shim/trace/signatures.awk
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) -E -P -include $< -xc /dev/null -o $@.i && awk -f shim/trace/signatures.awk $@.i >$@

$(BUILD)/obj/shim/trace/signatures.o tidy: $(BUILD)/generated/signatures.def

.PHONY: check-api
check-api: export HEADERS ?= $(ROCM_INCLUDE)
check-api: $(BUILD)/librocshim.so
	@python3 scripts/check_api.py "$$HEADERS" $< $(GPU_CLANG)
