# The shim's own kernels, as one bundle for every chip of emu/isa/targets.c that this clang knows.

OWN_BUNDLE := $(BUILD)/generated/own_kernels.bundle
OWN_CHIPS = $(filter $(shell sed -n 's/^ *{"\(gfx[0-9a-f]*\)",.*/\1/p' emu/isa/targets.c), \
	$(shell $(GPU_CLANG) --target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus 2>&1))

$(OWN_BUNDLE): shim/kernels/own_kernels.hip $(wildcard shim/kernels/*_kernel.*) emu/isa/targets.c
	@mkdir -p $(@D)
	@echo "HIP  $<"
	@$(GPU_CLANG) -x hip --cuda-device-only --gpu-bundle-output -nogpuinc -nogpulib -mcode-object-version=5 -O2 -I. \
		$(OWN_CHIPS:%=--offload-arch=%) $< -o $@

# ccache cannot see what the assembler includes.
$(BUILD)/obj/shim/kernels/own_bundle.o: $(OWN_BUNDLE)
$(BUILD)/obj/shim/kernels/own_bundle.o: CCACHE =
$(BUILD)/obj/shim/kernels/own_bundle.o: EXTRA_CFLAGS += -Wa,-I$(BUILD)/generated
