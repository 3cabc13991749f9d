# The doctor's kernels are compiled here and embedded, so that the command needs no compiler.
DOCTOR_KERNELS := $(foreach target,gfx90a gfx942 gfx1030 gfx1100 gfx1201,$(BUILD)/generated/doctor-$(target).hsaco)

$(BUILD)/generated/doctor-%.hsaco: cli/doctor/kernels.hip cli/doctor/workloads.h
	@mkdir -p $(@D)
	@echo "HIP  $< for $*"
	@$(GPU_CLANG) -x hip --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib --offload-arch=$* \
		-mcode-object-version=5 -munsafe-fp-atomics -O2 -I. $< -o $@

$(BUILD)/obj/cli/doctor/images.o: $(DOCTOR_KERNELS)
$(BUILD)/obj/cli/doctor/images.o: CCACHE =
$(BUILD)/obj/cli/doctor/images.o: EXTRA_CFLAGS += -Wa,-I$(BUILD)/generated
