# A shim for tests alone, which edits each rewritten kernel as tests/emu/spill/mutate.c describes.

$(BUILD)/tests/librocshim-mutant.so: $(SHIM_OBJECTS) $(BUILD)/obj/tests/emu/spill/mutate.o
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) -shared $(SHIM_LDFLAGS) -Wl,--wrap=emu_rewrite -o $@ $(filter %.o,$^) $(SHIM_LIBS)

# The command, with a count of the work that the spill and the builder do.
COUNTED_SOURCES := $(call sources,emu/spill emu/program)

$(BUILD)/obj/counted/%.o: %.c
	@mkdir -p $(@D)
	@echo "CC   $< (counted)"
	@$(CCACHE) $(CC) $(LANGUAGE) $(CODEGEN) $(CPPFLAGS) -O1 -fsanitize-coverage=trace-pc $(DEPENDS) -c $< -o $@

$(BUILD)/tests/rocshim-counted: $(filter-out $(call objects,emu/spill emu/program),$(CLI_OBJECTS)) \
		$(COUNTED_SOURCES:%.c=$(BUILD)/obj/counted/%.o) $(BUILD)/obj/tests/emu/spill/count_work.o
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK) -o $@ $(filter %.o,$^) $(CLI_LIBS)
