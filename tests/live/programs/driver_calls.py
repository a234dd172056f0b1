"""The calls of driver_calls.c, through NVIDIA's bindings, which find them by cuGetProcAddress."""

import sys

from cuda.bindings import driver as cu

KERNEL, EVENT, DEVICE_MEMORY = 0xF000, 0xE100, 0x7F0000001000
LEGACY, PER_THREAD = 1, 2

config = cu.CUlaunchConfig()
config.gridDimX, config.gridDimY, config.gridDimZ = 7, 8, 9
config.blockDimX, config.blockDimY, config.blockDimZ = 10, 11, 12
config.sharedMemBytes, config.hStream = 2048, PER_THREAD
plane = cu.CUDA_MEMCPY2D()
plane.srcMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
plane.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_HOST
plane.WidthInBytes, plane.Height = 100, 3

cu.cuDriverGetVersion()  # loads the driver
print("ready", flush=True)
sys.stdin.read()

cu.cuCtxSetCurrent(0xC000)
cu.cuLaunchKernel(KERNEL, 1, 2, 3, 4, 5, 6, 1024, LEGACY, 0, 0)
cu.cuLaunchKernelEx(config, KERNEL, 0, 0)
cu.cuGraphLaunch(0x6000, LEGACY)
cu.cuMemcpyHtoDAsync(DEVICE_MEMORY, bytearray(16), 5 << 30, LEGACY)
cu.cuMemcpy2DAsync(plane, LEGACY)
cu.cuMemsetD32Async(DEVICE_MEMORY, 1, 25, LEGACY)
cu.cuMemAlloc(1 << 20)
cu.cuMemAddressReserve(1 << 21, 0, 0, 0)
cu.cuMemFree(DEVICE_MEMORY)
cu.cuStreamCreate(1)
cu.cuEventCreate(2)
cu.cuEventRecord(EVENT, LEGACY)
cu.cuStreamWaitEvent(PER_THREAD, EVENT, 0)
cu.cuStreamSynchronize(LEGACY)
cu.cuCtxSynchronize()
