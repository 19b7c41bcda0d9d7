// A short strided axis: a thread holds whole columns, so there is nothing to merge.
#include "strip.cuh"

extern "C" __global__ void __launch_bounds__(128)
softmax(const IN* x, OUT* y, const void* other, void* per_row, const Task task) {
    const i64 column = ((i64)blockIdx.x * blockDim.x + threadIdx.x) * WIDTH;
    const i64 o = column / task.inside, i = column - o * task.inside;
    if (o >= task.outside) return;
    const Strip strip({x, y, other, per_row}, {o, 0, i, 1, (int)task.n}, task);
    strip.finish(y, [&](int j) { return strip.stats(j, task); }, task);
}
