// Rows that are too short for vectorized loads of their own. A block copies
// them to shared memory as one array, gives each row to a thread, and copies them back.
//
// A block of THREADS takes ROUNDS rows a thread, each of at most HELD elements.
#include "finish.cuh"

constexpr int TILE = THREADS * ROUNDS * HELD;

// Copies `count` elements between two 16-byte boundaries. `meanwhile` runs when all the
// loads are under way, and before the first store waits for them.
template <class T, class Work>
INLINE void copy_flat(T* to, const T* from, int count, Work meanwhile) {
    constexpr int WIDTH = 16 / sizeof(T), PACKS = (TILE / WIDTH - 1) / THREADS + 1;
    const int t = threadIdx.x, packs = count / WIDTH;
    uint4 pack[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; p++)
        if (t + p * THREADS < packs) pack[p] = ((const uint4*)from)[t + p * THREADS];
    meanwhile();
#pragma unroll
    for (int p = 0; p < PACKS; p++)
        if (t + p * THREADS < packs) ((uint4*)to)[t + p * THREADS] = pack[p];
    if (packs * WIDTH + t < count) to[packs * WIDTH + t] = from[packs * WIDTH + t];
}

extern "C" __global__ void __launch_bounds__(THREADS)
softmax(const IN* x, OUT* y, const void* other, void* per_row, const Task task) {
    constexpr bool WIDENS = sizeof(OUT) > sizeof(IN);
    __shared__ __align__(16) IN input[TILE], dy[BACKWARD ? TILE : 1];
    __shared__ __align__(16) OUT wider[WIDENS ? TILE : 1];
    OUT* output = WIDENS ? wider : (OUT*)input;

    const i64 first = (i64)blockIdx.x * (THREADS * ROUNDS);
    const int n = task.n, rows = min(task.outside - first, (i64)(THREADS * ROUNDS));
    auto target_of = [&](int row) {
        return Target({x, y, other, per_row}, first + row, 0, row < rows, task);
    };
    Target next;
    copy_flat(input, x + first * n, rows * n, [&] {
        if (BACKWARD) copy_flat(dy, (const IN*)other + first * n, rows * n, [] {});
        next = target_of(threadIdx.x);
    });
    __syncthreads();

    // Neighbouring threads are n elements apart, so an odd n has no bank conflicts.
    // The lengths that would have the worst, multiples of 16 bytes, go to warp.cu.
    for (int row = threadIdx.x; row < rows; row += THREADS) {
        Held<1> item[HELD];
        auto at = [&](int i) { return row * n + i; };
        auto has = [&](int i) { return i < SHORTEST || i < n; };
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (has(i)) item[i].load(input + at(i), dy + at(i));
        auto value = [&](int i, unsigned) { return item[i].get(0, 0, has(i)); };
        Finish result(summarise<HELD>(value, task), next, task);
        const int label = next.label;
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (has(i))
                store<1>(output + at(i),
                         [&](int) { return result(value(i, 0), i == label, task); });
        result.close(task);
        next = target_of(row + THREADS);
    }
    __syncthreads();
    if (STORES) copy_flat(y + first * n, output, rows * n, [] {});
}
