// Misaligned lines: a block, or a cluster of them one above another, holds whole
// columns in shared memory. Its warps take them in turn, TEAM threads to a column.
#include "panel.cuh"

#if CLUSTER > 1
#define CLUSTERED __cluster_dims__(CLUSTER)
INLINE void arrive() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
INLINE void wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }
INLINE const Stats* in_block(const Stats* at, unsigned rank) {
    asm("mapa.u64 %0, %0, %1;" : "+l"(at) : "r"(rank));
    return at;
}
#else
#define CLUSTERED
INLINE void arrive() {}
INLINE void wait() { __syncthreads(); }
INLINE const Stats* in_block(const Stats* at, unsigned) { return at; }
#endif

constexpr bool MERGES = CLUSTER * WARPS > 1;  // a column is more than one warp's

// For such columns: the Stats of each.
INLINE const Stats* merge_warps(const Panel& panel, const Task& task) {
    constexpr int MOST = MERGES * ROOM / (LANES * (HELD - 1) + 1) + 1;
    __shared__ Stats slot[MOST], whole[MOST];  // for each warp of a column; each column
    Panel::each(panel.columns * TEAM, [&](unsigned t) {
        const Share share(panel, t);
        const Stats mine = share.stats(task);
        if (share.exists && t % LANES == 0) slot[t / LANES] = mine;
    });
    arrive(), wait();
    const unsigned count = panel.columns * WARPS;
    Panel::each(count, [&](unsigned t) {
        Stats part[CLUSTER], s = {LOWEST};  // all loaded at once, for they are far away
#pragma unroll
        for (int rank = 0; rank < CLUSTER; rank++) {
            part[rank] = in_block(slot, rank)[min(t, count - 1)];
            s.max_val = fmax(s.max_val, part[rank].max_val);
        }
#pragma unroll
        for (int rank = 0; rank < CLUSTER; rank++)
            s.add(part[rank].under(s.max_val, task));
        s = merge_lanes<WARPS>(s, task);
        if (t % WARPS == 0 && t < count) whole[t / WARPS] = s;
    });
    __syncthreads();
    arrive();
    return whole;
}

extern "C" __global__ void CLUSTERED
__launch_bounds__(THREADS, sizeof(real) == 8 ? 1 : 3)
softmax(const IN* x, OUT* y, const void* other, void* per_row, const Task task,
        const Paneling shape) {
    __shared__ uint4 room[Panel::PACKS];
    const Arrays arrays = {x, y, other, per_row};
    const int rank = blockIdx.x % CLUSTER;
    const Panel panel(arrays, blockIdx.x / CLUSTER, rank, shape, room, task);
    panel.start_loads(task);
    Target next = panel.target(threadIdx.x / TEAM, task);
    await_copies();
    __syncthreads();

    const Stats* whole = nullptr;
    if constexpr (MERGES) whole = merge_warps(panel, task);
    Panel::each(panel.columns * TEAM, [&](unsigned t) {
        const Target target = next;
        next = panel.target((t + THREADS) / TEAM, task);
        const Share share(panel, t);
        share.finish(MERGES ? whole[share.column] : share.stats(task), target, task);
    });
    __syncthreads();
    if (STORES) panel.store(task);
    if (CLUSTER > 1) wait();  // until the other blocks have read this one's slots
}
