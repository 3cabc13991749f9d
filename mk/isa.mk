# The instruction set library as a filter, which tests/emu/isa compares with LLVM.
$(BUILD)/isa-tool: $(BUILD)/obj/tests/emu/isa/tool.o $(BUILD)/obj/emu/program/modelled.o $(call objects,emu/isa common)
	@echo "LINK $@"
	@$(LINK) -o $@ $^
