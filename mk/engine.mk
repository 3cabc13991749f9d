# Handlers view registers and prepared operands through several types.
$(BUILD)/obj/sim/%.o: EXTRA_CFLAGS += -fno-strict-aliasing
