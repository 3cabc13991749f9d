// Litmus tests whose data cannot be atomic, so that only their flags are signals. Each lane has a tile of ROWS x 16
// bytes. test_tiles.py appends the instances.
#include "tests/emu/spill/litmus.hip"

enum { ROWS = 2 };

template <Fence fence, Place tile_place, Place flag_place> struct Tiles : Litmus<fence, low, flag_place> {
    using Litmus<fence, low, flag_place>::y, Litmus<fence, low, flag_place>::report;

    INLINE Tiles(uint2 *results, uint32_t *memory) : Litmus<fence, low, flag_place>(results, memory) {
        fill(0);
        *row<flag_place>(ROWS) = 0;
        y.store(0, 1);
        __syncthreads();
    }

    // The rows of x serve as one more.
    template <Place place = tile_place> INLINE volatile LOCAL uint4 *row(unsigned number) {
        return (LOCAL uint4 *)lds + (place == high ? CUT / 16 + 256 : 0) + (number + 2) % 4 * 64 + lane();
    }

    // The stores are in a block of their own, and stay outstanding beyond it.
    INLINE void fill(uint32_t value) {
        unsigned rows = ROWS;
        asm volatile("" : "+s"(rows));
#pragma nounroll
        for (unsigned number = 0; number < rows; number++)
            *row(number % ROWS) = value;
    }

    INLINE uint32_t least() {
        uint4 both = __builtin_elementwise_min(*row(0), *row(1));
        return __builtin_elementwise_min(both.x, both.w);
    }

    // Nothing but the flag's load keeps the tile's from being issued earlier. It reports the flag and the tile.
    template <typename Raise> INLINE void pass_tiles(Raise raise) {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                fill(round + 1);
                FENCE(__ATOMIC_RELEASE);
                raise(round + 1);
                nap<5>();
            } else {
                uint32_t number = round;
                asm volatile(".rept 100\nv_or_b32 %0, 0, %0\n.endr" : "+v"(number));
                uint32_t flag = y.load();
                FENCE(__ATOMIC_ACQUIRE);
                uint32_t data = least();
                nap<2>();
                report(number, flag, data);
            }
        }
    }

    INLINE void stored_flag() {
        pass_tiles([&](uint32_t value) { y.store(value); });
    }

    INLINE void summed_flag() {
        pass_tiles(
            [&](uint32_t) { __hip_atomic_fetch_add(y.at(0), 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP); });
    }

    // The tile goes to and fro, as in a pipeline with barrier objects. It reports what was taken, and was due.
    template <typename Raise, typename Poll> INLINE void take_turns(Raise raise, Poll poll) {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                while (__builtin_amdgcn_ballot_w64(y.load(1) != round))
                    nap();
                FENCE(__ATOMIC_ACQUIRE);
                fill(round + 1);
                FENCE(__ATOMIC_RELEASE);
                raise(round + 1);
                nap<5>();
            } else {
                while (__builtin_amdgcn_ballot_w64(poll() == round))
                    nap();
                FENCE(__ATOMIC_ACQUIRE);
                uint4 first = *row(0), second = *row(1);
                FENCE(__ATOMIC_RELEASE);
                y.store(round + 1, 1);
                nap<10>();
                report(round, first.x + second.w, 2 * (round + 1));
            }
        }
    }

    INLINE void pipeline() {
        take_turns([&](uint32_t value) { y.store(value); }, [&] { return y.load(); });
    }

    // The flag has 16 bytes, which is beyond the memory model and works in real LDS.
    INLINE void wide_flag() {
        take_turns([&](uint32_t value) { *row<flag_place>(ROWS) = value; },
                   [&] {
                       uint4 flag = *row<flag_place>(ROWS);
                       return flag.x & flag.y & flag.z & flag.w;
                   });
    }

    // The first wave leaves without a barrier, while the second has one ahead. It reports the flag and the tile.
    INLINE void leaving_wave() {
        if (is_first_wave()) {
            fill(1);
            FENCE(__ATOMIC_RELEASE);
            y.store(1);
            nap<20>();
            __builtin_amdgcn_endpgm();
        }
        while (__builtin_amdgcn_ballot_w64(!y.load()))
            nap();
        FENCE(__ATOMIC_ACQUIRE);
        uint32_t data = least();
        __syncthreads();
        for (unsigned round = 0; round < ROUNDS; round++)
            report(round, 1, data);
    }
};

#undef INSTANCE
#define INSTANCE(shape, fence, tile, flag)                                                                             \
    __launch_bounds__(2 * LANES) KERNEL shape##_##fence##_##tile##_##flag(uint2 *results, uint32_t *memory) {          \
        Tiles<fence, tile, flag>(results, memory).shape();                                                             \
    }
