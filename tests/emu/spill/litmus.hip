// Litmus tests between the two waves of a workgroup. Each lane has two words of its own, `x` and `y`.
// test_litmus.py appends the instances, and defines CUT and LANES.
#include "tests/sim/memory/builtins.h"

enum { ROUNDS = 24, SLOTS = 4 };
enum Place { low, high, both, flat_low, flat_high, global };
// `lds_only` is a bare wait for LDS, `counted` one that leaves a later operation outstanding, `nothing` no instruction.
enum Fence { full, lds_only, counted, nothing };

#ifdef __GFX12__
#define WAIT_FOR_LDS(count) "s_wait_dscnt " #count
#else
#define WAIT_FOR_LDS(count) "s_waitcnt lgkmcnt(" #count ")"
#endif

extern __shared__ uint32_t lds[];

INLINE unsigned lane() { return threadIdx.x % LANES; }
INLINE bool is_first_wave() { return __builtin_amdgcn_readfirstlane(threadIdx.x) < LANES; }

// It has `SLOTS` rows of a word for each lane.
template <Place place, unsigned number> struct Variable {
    uint32_t *memory;

    INLINE auto at(unsigned row) const {
        unsigned index = (number * SLOTS + row) * 64 + lane();
        bool is_high = place == high || place == flat_high || (place == both && lane() % 2);
        if constexpr (place == global)
            return (GLOBAL uint32_t *)memory + blockIdx.x * 2 * SLOTS * 64 + index;
        else if constexpr (place == flat_low || place == flat_high)
            return opaque(lds + (is_high ? CUT / 4 + 1024 : 0) + index);
        else
            return (LOCAL uint32_t *)lds + (is_high ? CUT / 4 + 1024 : 0) + index;
    }
    INLINE uint32_t load(unsigned row = 0) const {
        return __hip_atomic_load(at(row), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    }
    INLINE void store(uint32_t value, unsigned row = 0) const {
        __hip_atomic_store(at(row), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    }
    INLINE uint32_t exchange(uint32_t value) const {
        return __hip_atomic_exchange(at(0), value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    }
};

#define FENCE(order)                                                                                                   \
    if constexpr (fence == full)                                                                                       \
        __builtin_amdgcn_fence(order, "workgroup");                                                                    \
    else if constexpr (fence == lds_only)                                                                              \
        __builtin_amdgcn_fence(order, "workgroup", "local");                                                           \
    else                                                                                                               \
        __builtin_amdgcn_fence(order, "workgroup-one-as", "local")

// Lets the other wave run while this one has waited for nothing.
template <unsigned turns = 1> INLINE void nap() {
#pragma unroll
    for (unsigned turn = 0; turn < turns; turn++)
        __builtin_amdgcn_s_sleep(1);
}

template <Fence fence, Place x_place, Place y_place> struct Litmus {
    Variable<x_place, 0> x;
    Variable<y_place, 1> y;
    uint2 *results;

    INLINE Litmus(uint2 *results, uint32_t *memory) : x{memory}, y{memory}, results(results) {
        x.store(0);
        y.store(0);
        __syncthreads();
    }

    INLINE void report(unsigned round, uint32_t first, uint32_t second) {
        results[(blockIdx.x * ROUNDS + round) * LANES + lane()] = uint2{first, second};
    }

    // No branch or address depends on the flag. It reports y and x.
    INLINE void message_passing() {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                x.store(round + 1);
                FENCE(__ATOMIC_RELEASE);
                y.store(round + 1);
                nap<5>();
            } else {
                uint32_t flag = y.load();
                FENCE(__ATOMIC_ACQUIRE);
                uint32_t data = x.load();
                nap<4>();
                report(round, flag, data);
            }
        }
    }

    // The first wave reads x and then gives it up through y, whose value the second wave stores in x.
    INLINE void load_buffering() {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                uint32_t data = x.load();
                FENCE(__ATOMIC_RELEASE);
                y.store(round + 1);
                nap<10>();
                report(round, data, round);
            } else {
#pragma nounroll
                for (unsigned look = 0; look < 8; look++) {
                    uint32_t flag = y.load();
                    FENCE(__ATOMIC_ACQUIRE);
                    x.store(flag);
                    nap();
                }
            }
        }
    }

    // Each wave stores one and loads the other. It reports whether each saw the other's store.
    INLINE void store_buffering() {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            uint32_t *own = (uint32_t *)&results[(blockIdx.x * ROUNDS + round) * LANES + lane()];
            auto side = [&](auto mine, auto theirs, uint32_t *saw) {
                mine.store(round + 1);
                FENCE(__ATOMIC_SEQ_CST);
                uint32_t seen = theirs.load();
                nap();
                *saw = seen > round;
            };
            is_first_wave() ? side(x, y, own) : side(y, x, own + 1);
            __syncthreads();
        }
    }

    // Both waves store both, in opposite orders, and nothing is read until a barrier. It reports x and y.
    INLINE void two_writers() {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            auto side = [&](auto first, auto second) {
                first.store(0);
                FENCE(__ATOMIC_SEQ_CST);
                second.store(1);
                nap<4>();
            };
            // Unlike ends keep the naps in the block of the stores, at whose end a spill waits anyway.
            is_first_wave() ? (side(x, y), __builtin_amdgcn_s_sleep(2)) : side(y, x);
            __syncthreads();
            report(round, x.load(), y.load());
            __syncthreads();
        }
    }

    // The same with no branch: both waves run one row of stores, and their addresses differ.
    INLINE void two_writers_in_a_row() {
        auto first = threadIdx.x < LANES ? x.at(0) : y.at(0), second = threadIdx.x < LANES ? y.at(0) : x.at(0);
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            __hip_atomic_store(first, 0, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
            FENCE(__ATOMIC_SEQ_CST);
            __hip_atomic_store(second, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
            nap<4>();
            __syncthreads();
            report(round, x.load(), y.load());
            __syncthreads();
        }
    }

    // The second wave stores x once y says that the first has. Nothing reads x until a barrier. It reports x, and 1.
    INLINE void last_writer() {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                uint32_t late = 0;
                x.store(0);
                if constexpr (fence == counted)
                    asm volatile("ds_swizzle_b32 %0, %0\n" WAIT_FOR_LDS(1) : "+v"(late)::"memory");
                FENCE(__ATOMIC_RELEASE);
                y.store(~round);
                nap<8>();
                asm volatile(WAIT_FOR_LDS(0) : "+v"(late));
            } else {
                while (__builtin_amdgcn_readfirstlane(y.load()) != ~round)
                    nap();
                x.store(1);
            }
            __syncthreads();
            report(round, x.load(), 1);
            __syncthreads();
        }
    }

    // Two loads of x, with no fence. The second goes by y's kind of address if that is on the same side.
    INLINE void read_read() {
        Variable<y_place, 0> again{x.memory};
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                x.store(round + 1);
                nap<5>();
            } else {
                uint32_t first = x.load(), second = again.load();
                nap<4>();
                report(round, first, second);
            }
        }
    }

    // Lane 0's y is a lock around x. It reports x at the end, and how often it was raised.
    INLINE void lock() {
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            while (__builtin_amdgcn_readfirstlane(lane() == 0 ? y.exchange(1) : 0))
                nap();
            FENCE(__ATOMIC_ACQUIRE);
            x.store(x.load() + 1);
            FENCE(__ATOMIC_RELEASE);
            y.store(0);
            nap<5>();
        }
        __syncthreads();
        for (unsigned round = 0; round < ROUNDS; round++)
            report(round, x.load(), 2 * ROUNDS);
    }

    // The rows of x are a ring, and those of y count what was put and taken. It reports what was taken, and was due.
    INLINE void ring_queue() {
        y.store(0, 1);
        __syncthreads();
#pragma nounroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (is_first_wave()) {
                while (__builtin_amdgcn_ballot_w64(round - y.load(1) >= SLOTS))
                    nap();
                FENCE(__ATOMIC_ACQUIRE);
                x.store(100 + round, round % SLOTS);
                FENCE(__ATOMIC_RELEASE);
                y.store(round + 1);
                nap<5>();
            } else {
                while (__builtin_amdgcn_ballot_w64(y.load() == round))
                    nap();
                FENCE(__ATOMIC_ACQUIRE);
                uint32_t data = x.load(round % SLOTS);
                FENCE(__ATOMIC_RELEASE);
                y.store(round + 1, 1);
                nap<10>();
                report(round, data, 100 + round);
            }
        }
    }
};

#define INSTANCE(shape, fence, x, y)                                                                                   \
    __launch_bounds__(2 * LANES) KERNEL shape##_##fence##_##x##_##y(uint2 *results, uint32_t *memory) {                \
        Litmus<fence, x, y>(results, memory).shape();                                                                  \
    }
