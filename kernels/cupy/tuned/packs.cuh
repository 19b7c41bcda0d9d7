// Vectorized loads and stores of up to 16 bytes. Registers keep the stored type.
//
// The host defines IN and OUT (float16, bfloat16, float32 or float64) and `real`, the
// type of the arithmetic. A row of bfloat16 held as floats would need twice the
// registers, and an SM can only have as many loads under way as its registers can take.

#define INLINE __device__ __forceinline__
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

// A kernel's launch bounds ask for RESIDENT blocks an SM, which caps its registers.
// Turing's SMs hold 1,024 threads, so there the cap would gain nothing.
#if __CUDA_ARCH__ == 750
#undef RESIDENT
#define RESIDENT 1
#endif

typedef long long i64;

// Each type says how to read item j of some 32-bit words, and how to make word w.
//
// `zero` is 0, but the compiler cannot know that, and each pass has its own. Without
// it, the compiler would unpack once, keep the floats for the next pass, and spill.
struct float32 {
    unsigned bits;
    static constexpr unsigned MASK = 0xff800000;  // -inf
    INLINE static real get(const unsigned* word, int j, unsigned zero) {
        return __uint_as_float(word[j]);
    }
    INLINE static unsigned put(const real* item, int w) {
        return __float_as_uint(item[w]);
    }
};

struct float64 {
    double bits;
    static constexpr unsigned MASK = 0xfff00000;  // the upper word
    INLINE static real get(const unsigned* word, int j, unsigned zero) {
        return __hiloint2double(word[2 * j + 1], word[2 * j]);
    }
    INLINE static unsigned put(const real* item, int w) {
        return w % 2 ? __double2hiint(item[w / 2]) : __double2loint(item[w / 2]);
    }
};

struct float16 {
    unsigned short bits;
    static constexpr unsigned MASK = 0xfc00fc00;
    INLINE static real get(const unsigned* word, int j, unsigned zero) {
        unsigned short low, high;
        float value;
        asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(word[j / 2] | zero));
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(j % 2 ? high : low));
        return value;
    }
    INLINE static unsigned put(const real* item, int w) {
        float low = item[2 * w], high = item[2 * w + 1];
        unsigned word;
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
        asm("{.reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2;"
            " mov.b32 %0, {a, b};}" : "=r"(word) : "f"(low), "f"(high));
#endif
        return word;
    }
};

struct bfloat16 {  // the upper half of a float32
    unsigned short bits;
    static constexpr unsigned MASK = 0xff80ff80;
    INLINE static real get(const unsigned* word, int j, unsigned zero) {
        return __uint_as_float(__byte_perm(word[j / 2], zero, j % 2 ? 0x3244 : 0x1044));
    }
    INLINE static unsigned put(const real* item, int w) {
        float low = item[2 * w], high = item[2 * w + 1];
#if __CUDA_ARCH__ >= 800
        unsigned word;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
        return word;
#else
        auto to_nearest_even = [](float value) {
            unsigned bits = __float_as_uint(value);
            return value != value ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        };
        return to_nearest_even(low) | to_nearest_even(high) << 16;
#endif
    }
};

// N neighbouring elements of x. They start as -inf, or as 0 in the backward pass. So a
// pack that lies past the end of a row, and is never loaded, acts as padding.
template <int N>
struct Pack {
    static constexpr int BYTES = N * sizeof(IN), WORDS = (BYTES + 3) / 4;
    unsigned word[WORDS];

    INLINE Pack() {
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            word[w] = BACKWARD || sizeof(IN) == 8 && w % 2 == 0 ? 0 : IN::MASK;
    }

    INLINE void load(const IN* at) {
        if constexpr (BYTES == 16) {
            uint4 q = *(const uint4*)at;
            word[0] = q.x, word[1] = q.y, word[2] = q.z, word[3] = q.w;
        } else if constexpr (BYTES == 8) {
            uint2 q = *(const uint2*)at;
            word[0] = q.x, word[1] = q.y;
        } else if constexpr (BYTES == 4) {
            word[0] = *(const unsigned*)at;
        } else {
            word[0] = *(const unsigned short*)at;
        }
    }

    INLINE void load_into_both(const IN* at) {  // one element, for a pair of 16 bits
        word[0] = *(const unsigned short*)at * 0x10001u;
    }

    // SPAN lanes hold neighbouring 16-byte packs, and then `following` ones. This drops
    // the pack's first `lag` elements, and takes as many from the next lane's. It uses
    // selects, because an index that is not a constant would put the words in memory.
    template <int SPAN>
    INLINE void shift(const Pack& following, int lag) {
        const int lane = threadIdx.x % SPAN, bytes = lag * sizeof(IN);
        unsigned both[2 * WORDS + 2] = {};
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            const unsigned offered = lane ? word[w] : following.word[w];
            both[w] = word[w];
            both[WORDS + w] = __shfl_sync(0xffffffff, offered, (lane + 1) % SPAN, SPAN);
        }
#pragma unroll
        for (int by = 2; by > 0; by /= 2)
#pragma unroll
            for (int w = 0; w < 2 * WORDS; w++)
                both[w] = bytes & 4 * by ? both[w + by] : both[w];
        const unsigned halves = bytes & 2 ? 0x5432 : 0x3210;
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            word[w] = sizeof(IN) > 2 ? both[w]
                                     : __byte_perm(both[w], both[w + 1], halves);
    }

    INLINE real get(int j, unsigned zero = 0) const { return IN::get(word, j, zero); }
};

// NVRTC at times splits the plain assignment of a vector into stores of 4 bytes.
#ifdef __CUDACC_RTC__
INLINE void store_vector(uint2* at, uint2 q) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};"
                 :: "l"(__cvta_generic_to_global(at)), "r"(q.x), "r"(q.y));
}
INLINE void store_vector(uint4* at, uint4 q) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "l"(__cvta_generic_to_global(at)),
                    "r"(q.x), "r"(q.y), "r"(q.z), "r"(q.w));
}
#else
template <class Vector>
INLINE void store_vector(Vector* at, Vector q) { *at = q; }
#endif

// Keeps an address in registers. NVRTC would work it out again inside the guard of each
// store, which short rows feel. The backward pass has no registers to spare for it.
template <class T>
INLINE T* kept(T* at) {
#ifdef __CUDACC_RTC__
    if (!BACKWARD) asm("" : "+l"(at));
    __builtin_assume(__isGlobal(at));
#endif
    return at;
}

// Writes item(0) to item(N - 1), with stores as wide as they can be.
template <int N, class Item>
INLINE void store(OUT* at, Item item) {
    constexpr int BYTES = STORES ? N * sizeof(OUT) : 0;
    real items[N + 1] = {};  // a lone 16-bit result is converted as half of a pair
#pragma unroll
    for (int j = 0; j < N; j++) items[j] = item(j);
    auto word = [&](int w) { return OUT::put(items, w); };

    if constexpr (BYTES == 2) *(unsigned short*)at = word(0);
    if constexpr (BYTES == 4) *(unsigned*)at = word(0);
    if constexpr (BYTES == 8 && N == 1) *(uint2*)at = make_uint2(word(0), word(1));
    if constexpr (BYTES == 8 && N > 1)
        store_vector((uint2*)at, make_uint2(word(0), word(1)));
#pragma unroll
    for (int w = 0; w + 4 <= BYTES / 4; w += 4)
        store_vector((uint4*)at + w / 4,
                     make_uint4(word(w), word(w + 1), word(w + 2), word(w + 3)));
}
