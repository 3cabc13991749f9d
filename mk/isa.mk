# The instruction set library as a filter, which tests/isa compares with LLVM.
$(BUILD)/isa-tool: $(BUILD)/obj/tests/isa/tool.o $(call objects,emu/isa)
	@echo "LINK $@"
	@$(LINK) -o $@ $^
