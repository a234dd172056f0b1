/*
 * What the stand-in driver exports. The includer defines CALL(name, parameters, arguments) and
 * PAIR(name, suffix, parameters, arguments), for a call with a per-thread twin.
 */
/* clang-format off */
CALL(cuInit, (unsigned int flags), (flags))
CALL(cuDriverGetVersion, (int *version), (version))
CALL(cuGetErrorName, (CUresult error, const char **name), (error, name))
CALL(cuGetErrorString, (CUresult error, const char **text), (error, text))
CALL(cuDeviceGetCount, (int *count), (count))
CALL(cuDeviceGet, (CUdevice *device, int ordinal), (device, ordinal))
CALL(cuDeviceGetName, (char *name, int size, CUdevice device), (name, size, device))
CALL(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device), (context, device))
CALL(cuDevicePrimaryCtxRelease_v2, (CUdevice device), (device))
CALL(cuDevicePrimaryCtxSetFlags_v2, (CUdevice device, unsigned int flags), (device, flags))
CALL(cuCtxCreate_v2, (CUcontext *context, unsigned int flags, CUdevice device),
     (context, flags, device))
CALL(cuCtxCreate_v4,
     (CUcontext *context, CUctxCreateParams *options, unsigned int flags, CUdevice device),
     (context, options, flags, device))
CALL(cuCtxDestroy_v2, (CUcontext context), (context))
CALL(cuCtxSetCurrent, (CUcontext context), (context))
CALL(cuCtxGetCurrent, (CUcontext *context), (context))
CALL(cuCtxPushCurrent_v2, (CUcontext context), (context))
CALL(cuCtxPopCurrent_v2, (CUcontext *context), (context))
CALL(cuCtxGetDevice, (CUdevice *device), (device))
CALL(cuCtxSynchronize, (void), ())
CALL(cuCtxSynchronize_v2, (CUcontext context), (context))

CALL(cuStreamCreate, (CUstream *stream, unsigned int flags), (stream, flags))
CALL(cuStreamCreateWithPriority, (CUstream *stream, unsigned int flags, int priority),
     (stream, flags, priority))
CALL(cuStreamDestroy_v2, (CUstream stream), (stream))
PAIR(cuStreamSynchronize, _ptsz, (CUstream stream), (stream))
PAIR(cuStreamQuery, _ptsz, (CUstream stream), (stream))
PAIR(cuStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned int flags),
     (stream, event, flags))

CALL(cuEventCreate, (CUevent *event, unsigned int flags), (event, flags))
CALL(cuEventDestroy_v2, (CUevent event), (event))
PAIR(cuEventRecord, _ptsz, (CUevent event, CUstream stream), (event, stream))
PAIR(cuEventRecordWithFlags, _ptsz, (CUevent event, CUstream stream, unsigned int flags),
     (event, stream, flags))
CALL(cuEventQuery, (CUevent event), (event))
CALL(cuEventSynchronize, (CUevent event), (event))
CALL(cuEventElapsedTime, (float *ms, CUevent start, CUevent stop), (ms, start, stop))
CALL(cuEventElapsedTime_v2, (float *ms, CUevent start, CUevent stop), (ms, start, stop))

CALL(cuModuleLoadData, (CUmodule *module, const void *image), (module, image))
CALL(cuModuleUnload, (CUmodule module), (module))
CALL(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name),
     (function, module, name))
CALL(cuLibraryLoadData,
     (CUlibrary *library, const void *image, CUjit_option *jit, void **jit_values,
      unsigned int jit_count, CUlibraryOption *options, void **values, unsigned int count),
     (library, image, jit, jit_values, jit_count, options, values, count))
CALL(cuLibraryUnload, (CUlibrary library), (library))
CALL(cuLibraryGetKernel, (CUkernel *kernel, CUlibrary library, const char *name),
     (kernel, library, name))
CALL(cuKernelGetFunction, (CUfunction *function, CUkernel kernel), (function, kernel))
PAIR(cuLaunchKernel, _ptsz,
     (CUfunction function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx,
      unsigned int by, unsigned int bz, unsigned int shared, CUstream stream, void **arguments,
      void **extra),
     (function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra))
PAIR(cuLaunchCooperativeKernel, _ptsz,
     (CUfunction function, unsigned int gx, unsigned int gy, unsigned int gz, unsigned int bx,
      unsigned int by, unsigned int bz, unsigned int shared, CUstream stream, void **arguments),
     (function, gx, gy, gz, bx, by, bz, shared, stream, arguments))
PAIR(cuLaunchKernelEx, _ptsz,
     (const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra),
     (config, function, arguments, extra))

CALL(cuMemAlloc_v2, (CUdeviceptr *pointer, size_t bytes), (pointer, bytes))
CALL(cuMemAllocManaged, (CUdeviceptr *pointer, size_t bytes, unsigned int flags),
     (pointer, bytes, flags))
CALL(cuMemAllocHost_v2, (void **pointer, size_t bytes), (pointer, bytes))
CALL(cuMemHostAlloc, (void **pointer, size_t bytes, unsigned int flags), (pointer, bytes, flags))
PAIR(cuMemAllocAsync, _ptsz, (CUdeviceptr *pointer, size_t bytes, CUstream stream),
     (pointer, bytes, stream))
CALL(cuMemFree_v2, (CUdeviceptr pointer), (pointer))
CALL(cuMemFreeHost, (void *pointer), (pointer))
PAIR(cuMemFreeAsync, _ptsz, (CUdeviceptr pointer, CUstream stream), (pointer, stream))
PAIR(cuMemcpy, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes))
PAIR(cuMemcpyHtoD_v2, _ptds, (CUdeviceptr to, const void *from, size_t bytes), (to, from, bytes))
PAIR(cuMemcpyDtoH_v2, _ptds, (void *to, CUdeviceptr from, size_t bytes), (to, from, bytes))
PAIR(cuMemcpyDtoD_v2, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes))
PAIR(cuMemcpyAsync, _ptsz, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
     (to, from, bytes, stream))
PAIR(cuMemcpyHtoDAsync_v2, _ptsz, (CUdeviceptr to, const void *from, size_t bytes, CUstream stream),
     (to, from, bytes, stream))
PAIR(cuMemcpyDtoHAsync_v2, _ptsz, (void *to, CUdeviceptr from, size_t bytes, CUstream stream),
     (to, from, bytes, stream))
PAIR(cuMemcpyDtoDAsync_v2, _ptsz, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream),
     (to, from, bytes, stream))
PAIR(cuMemcpyPeerAsync, _ptsz,
     (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
      CUstream stream),
     (to, to_context, from, from_context, bytes, stream))
PAIR(cuMemsetD8_v2, _ptds, (CUdeviceptr to, unsigned char value, size_t count), (to, value, count))
PAIR(cuMemsetD8Async, _ptsz, (CUdeviceptr to, unsigned char value, size_t count, CUstream stream),
     (to, value, count, stream))
PAIR(cuMemsetD32Async, _ptsz, (CUdeviceptr to, unsigned int value, size_t count, CUstream stream),
     (to, value, count, stream))

PAIR(cuStreamBeginCapture_v2, _ptsz, (CUstream stream, CUstreamCaptureMode mode), (stream, mode))
PAIR(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph *graph), (stream, graph))
CALL(cuGraphInstantiateWithFlags,
     (CUgraphExec *executable, CUgraph graph, unsigned long long flags),
     (executable, graph, flags))
PAIR(cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream), (executable, stream))
CALL(cuGraphDestroy, (CUgraph graph), (graph))
CALL(cuGraphExecDestroy, (CUgraphExec executable), (executable))
/* clang-format on */

#undef CALL
#undef PAIR
