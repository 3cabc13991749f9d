# Lane functions must round where they say, and under the host rounding mode that is set around them.
$(BUILD)/obj/sim/vector/%.o: EXTRA_CFLAGS += -ffp-contract=off -frounding-math -fno-math-errno

# Only these two files may use the wider instruction sets: the engine picks between them at run time.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
AVX2_FLAGS := -mavx2 -mfma -mf16c -mbmi2
AVX512_FLAGS := $(AVX2_FLAGS) -mavx512f -mavx512vl -mavx512bw -mavx512dq
$(BUILD)/obj/sim/vector/routines/avx2.o: EXTRA_CFLAGS += $(AVX2_FLAGS) -g0
$(BUILD)/obj/sim/vector/routines/avx512.o: EXTRA_CFLAGS += $(AVX512_FLAGS) -g0
endif
