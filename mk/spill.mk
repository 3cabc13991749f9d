# A shim for tests alone, which edits each rewritten kernel as tests/emu/spill/mutate.c describes.

$(BUILD)/tests/librocshim-mutant.so: $(SHIM_OBJECTS) $(BUILD)/obj/tests/emu/spill/mutate.o
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) -shared $(SHIM_LDFLAGS) -Wl,--wrap=emu_rewrite -o $@ $(filter %.o,$^) $(SHIM_LIBS)
