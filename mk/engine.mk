# Handlers view registers and prepared operands through several types.
$(BUILD)/obj/sim/%.o: EXTRA_CFLAGS += -fno-strict-aliasing

# A fused multiply-add happens only where the source asks for one, so that every host gives the same bits.
$(BUILD)/obj/sim/matrix/%.o $(BUILD)/obj/sim/scalar/%.o: EXTRA_CFLAGS += -ffp-contract=off
