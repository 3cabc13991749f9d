# The kernel that rounds to TF32, as one bundle for every chip of emu/isa/targets.c that this clang knows.

ROUND_BUNDLE := $(BUILD)/generated/round_kernel.bundle
ROUND_CHIPS = $(filter $(shell sed -n 's/^ *{"\(gfx[0-9a-f]*\)",.*/\1/p' emu/isa/targets.c), \
	$(shell $(GPU_CLANG) --target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus 2>&1))

$(ROUND_BUNDLE): shim/blas/round_kernel.hip shim/blas/round_kernel.h emu/isa/targets.c
	@mkdir -p $(@D)
	@echo "HIP  $<"
	@$(GPU_CLANG) -x hip --cuda-device-only --gpu-bundle-output -nogpuinc -nogpulib -mcode-object-version=5 -O2 -I. \
		$(ROUND_CHIPS:%=--offload-arch=%) $< -o $@

# ccache cannot see what the assembler includes.
$(BUILD)/obj/shim/blas/round_bundle.o: $(ROUND_BUNDLE)
$(BUILD)/obj/shim/blas/round_bundle.o: CCACHE =
$(BUILD)/obj/shim/blas/round_bundle.o: EXTRA_CFLAGS += -Wa,-I$(BUILD)/generated
