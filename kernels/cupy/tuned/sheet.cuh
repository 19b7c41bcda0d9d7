// Part of one array in shared memory: lines of up to LENGTH elements, PITCH apart.
//
// PITCH and the array's own stride leave the same remainder in 16-byte packs. So each
// element lies as far past a 16-byte boundary here as in the array, and aligned packs
// can be copied wherever a line starts.

#if __CUDA_ARCH__ >= 800 && defined(__CUDACC_RTC__)  // this copy needs no registers
INLINE void start_copy(uint4* to, const uint4* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"((unsigned)__cvta_generic_to_shared(to)),
                    "l"(__cvta_generic_to_global(from)) : "memory");
}
INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
INLINE void start_copy(uint4* to, const uint4* from) { *to = *from; }
INLINE void await_copies() {}
#endif

template <class T, int LENGTH, int STRIDE>
struct Sheet {
    static constexpr int WIDTH = 16 / sizeof(T), SECTOR = 2 * WIDTH;
    static constexpr int PITCH = (LENGTH / WIDTH + 2) * WIDTH + STRIDE % WIDTH;
    // So many threads copy a line. With fewer, a warp's access has too many pieces.
    static constexpr int COPIERS =
        FLAT || LENGTH >= 512 * WIDTH ? THREADS : LENGTH >= 128 * WIDTH ? 32 : 16;
    T *global, *local;  // its first element, in the array and in shared memory
    const Strides& strides;

    static constexpr INLINE int packs(int lines) { return lines * PITCH / WIDTH + 2; }

    INLINE Sheet(const T* first, const Strides& strides, uint4* room)
        : global((T*)first), local((T*)room + lag(first, WIDTH)), strides(strides) {}

    // How many elements an address lies past a boundary of `grain` elements.
    INLINE static int lag(const T* at, int grain) {
        return (unsigned)(size_t)at / sizeof(T) % grain;
    }

    // Copies elements `begin` to `end` of a line: aligned packs, and then leftovers.
    template <bool LOADS>
    INLINE static void copy(T* local, T* global, int begin, int end) {
        const int skew = lag(global, WIDTH), member = threadIdx.x % COPIERS;
        const int first = min(begin + (-skew - begin & WIDTH - 1), end);
        const int last = max(end - (skew + end & WIDTH - 1), first);
        const int start = first + member * WIDTH, left = (last - start) / WIDTH;
        uint4 *here = (uint4*)(local + start), *there = kept((uint4*)(global + start));
#pragma unroll
        for (int p = 0; p < LENGTH / WIDTH + 2; p += COPIERS) {
            if (p < left && LOADS) start_copy(here + p, there + p);
            if (p < left && !LOADS) store_vector(there + p, here[p]);
        }
#pragma unroll 1
        for (int k = begin + member; k < end - (last - first); k += COPIERS) {
            const int at = k < first ? k : k + last - first;
            (LOADS ? local : global)[at] = (LOADS ? global : local)[at];
        }
    }

    // Calls visit(in shared memory, in the array) with the start of each line.
    template <class Visit>
    INLINE void each_line(int lines, Visit visit) const {
#pragma unroll 1
        for (int line = threadIdx.x / COPIERS; line < lines; line += THREADS / COPIERS)
            visit(local + line * PITCH, global + line * strides.n);
    }

    // It rounds each line out to whole packs, except at the two ends of the array. In
    // place, another block may be writing those further elements, but they go unused.
    INLINE void load(int lines, int length, const T* array, const Task& task) const {
        const T* past_it = array + strides.of(task.outside - 1, task.inside - 1) +
                           (task.n - 1) * strides.n + 1;
        each_line(lines, [&](T* to, T* from) {
            const int begin = -lag(from, WIDTH);
            const int end = length + (begin - length & WIDTH - 1);
            copy<true>(to, from, from + begin < array ? 0 : begin,
                       from + end > past_it ? length : end);
        });
    }

    // It stores `own` elements of each line, or `length` if that is less. `on_sectors`
    // moves both ends up to the next sector, except a start that `is_first`.
    INLINE void store(int lines, int length, int own, bool on_sectors,
                      bool is_first) const {
        each_line(lines, [&](T* from, T* to) {
            const int lead = on_sectors ? -lag(to, SECTOR) & SECTOR - 1 : 0;
            copy<false>(from, to, is_first ? 0 : lead, min(own + lead, length));
        });
    }
};
