"""Limits of GPUs that need not be here, and a problem for each tuned regime."""

from dataclasses import replace

from softmax_lab.core.plans import DeviceInfo

H100 = DeviceInfo(
    "cupy", "H100", "", "gpu", 132, max_shared=227 * 1024, warp=32, max_cluster=16
)
T4 = replace(H100, name="T4", units=40, max_shared=64 * 1024, max_cluster=1)

# (outside, n, inside) in float32, with the regime on an H100 and on a T4.
CUDA_CASES = [
    ((1031, 3, 1), "tiny", "tiny"),
    ((517, 23, 1), "tiny", "tiny"),
    ((67, 8, 1), "warp", "warp"),
    ((67, 197, 1), "warp", "warp"),
    ((5, 4096, 1), "block", "block"),
    ((5, 5003, 1), "block", "block"),
    ((3, 100_003, 1), "cluster", "split"),
    ((40, 70_001, 1), "cluster", "overflow"),
    ((2, 262_144, 1), "cluster", "split"),
    ((2, 1_200_001, 1), "split", "split"),
    ((3, 21, 1000), "column", "column"),
    ((3, 3, 1001), "panel", "column"),
    ((2, 3, 7001), "panel", "panel"),
    ((2, 31, 2051), "panel", "panel"),
    ((700, 5, 7), "panel", "panel"),
    ((3, 50, 3), "panel", "panel"),
    ((3, 2101, 3), "panel", "tile"),
    ((2, 20_001, 5), "tile", "tile split"),  # a cluster of panels in 16 bits
    ((3, 100, 49), "panel", "tile"),
    ((2, 1000, 49), "tile", "tile split"),
    ((1, 4099, 200), "tile", "tile split"),
    ((1, 30_001, 67), "tile split", "tile split"),
    ((2, 150, 1001), "tile", "tile"),
    ((2, 701, 330), "tile", "tile split"),
    ((5, 2101, 9), "tile", "tile"),
    ((1, 4201, 1101), "tile split", "tile split"),
]

# The same for opencl/tuned and vulkan/tuned, on a GPU with two units.
COMMON_CASES = [
    ((1031, 10, 1), "tiny"),
    ((67, 8, 1), "team"),
    ((67, 197, 1), "team"),
    ((3, 5003, 1), "team"),
    ((3, 40_001, 1), "overflow"),
    ((1, 40_001, 1), "split"),
    ((3, 21, 100), "column"),
    ((2, 100, 49), "tile"),
    ((1, 5001, 35), "tile split"),
]


def planning_for(kernel, **limits):
    def plan(problem, device):
        return kernel.design.plan(problem, replace(device, **limits))

    return replace(kernel, design=replace(kernel.design, plan=plan))
