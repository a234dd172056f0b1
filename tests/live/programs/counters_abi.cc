/* Compiles only if our declarations of NVML agree with NVIDIA's nvml.h. */
#include <cstddef>
#include <nvml.h>
#include <type_traits>

#include "counters/nvml_abi.h"

#define SAME(ours, theirs) static_assert((long long)(ours) == (long long)(theirs), #ours)
#define FIELD(ours, our_field, theirs, their_field)                     \
	SAME(offsetof(ours, our_field), offsetof(theirs, their_field)); \
	SAME(sizeof(ours::our_field), sizeof(theirs::their_field))

SAME(NVML_OK, NVML_SUCCESS);
SAME(NVML_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
SAME(NVML_NO_PERMISSION, NVML_ERROR_NO_PERMISSION);
SAME(NVML_NOT_FOUND, NVML_ERROR_NOT_FOUND);
SAME(NVML_DRIVER_NOT_LOADED, NVML_ERROR_DRIVER_NOT_LOADED);
SAME(NVML_FUNCTION_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND);
SAME(NVML_GPU_IS_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(NVML_RESET_REQUIRED, NVML_ERROR_RESET_REQUIRED);
SAME(NVML_SM_CLOCK, NVML_CLOCK_SM);
SAME(NVML_MEMORY_CLOCK, NVML_CLOCK_MEM);
SAME(NVML_DIE_SENSOR, NVML_TEMPERATURE_GPU);
SAME(NVML_KEPLER, NVML_DEVICE_ARCH_KEPLER);
SAME(NVML_PASCAL, NVML_DEVICE_ARCH_PASCAL);
SAME(NVML_NO_VALUE, NVML_VALUE_NOT_AVAILABLE);
SAME(NVML_MEMORY_VERSION, nvmlMemory_v2);
SAME(NVML_GPM_VERSION, NVML_GPM_SUPPORT_VERSION);
SAME(NVML_GPM_VERSION, NVML_GPM_METRICS_GET_VERSION);
SAME(NVML_THROTTLED_BY_POWER, nvmlClocksThrottleReasonSwPowerCap);
SAME(NVML_THROTTLED_BY_HEAT,
     nvmlClocksThrottleReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(NVML_THROTTLED_BY_HARDWARE,
     nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

#define METRIC(theirs, ours, id) SAME(id, NVML_GPM_METRIC_##theirs);
NVML_GPM_METRICS(METRIC)

#if NVML_API_VERSION >= 13
SAME(NVML_GPU_NOT_FOUND, NVML_ERROR_GPU_NOT_FOUND);
#else
#define nvmlDeviceGetCurrentClocksEventReasons nvmlDeviceGetCurrentClocksThrottleReasons
#endif

FIELD(nvml_pci, domain, nvmlPciInfo_t, domain);
FIELD(nvml_pci, bus, nvmlPciInfo_t, bus);
FIELD(nvml_pci, device, nvmlPciInfo_t, device);
FIELD(nvml_utilisation, gpu, nvmlUtilization_t, gpu);
FIELD(nvml_utilisation, memory, nvmlUtilization_t, memory);
FIELD(nvml_old_memory, total, nvmlMemory_t, total);
FIELD(nvml_old_memory, used, nvmlMemory_t, used);
FIELD(nvml_memory, version, nvmlMemory_v2_t, version);
FIELD(nvml_memory, total, nvmlMemory_v2_t, total);
FIELD(nvml_memory, used, nvmlMemory_v2_t, used);
FIELD(nvml_process, pid, nvmlProcessInfo_t, pid);
FIELD(nvml_process, memory, nvmlProcessInfo_t, usedGpuMemory);
FIELD(nvml_process_sample, pid, nvmlProcessUtilizationSample_t, pid);
FIELD(nvml_process_sample, time_us, nvmlProcessUtilizationSample_t, timeStamp);
FIELD(nvml_process_sample, sm, nvmlProcessUtilizationSample_t, smUtil);
FIELD(nvml_gpm_support, version, nvmlGpmSupport_t, version);
FIELD(nvml_gpm_support, is_supported, nvmlGpmSupport_t, isSupportedDevice);
FIELD(nvml_gpm_metric, id, nvmlGpmMetric_t, metricId);
FIELD(nvml_gpm_metric, result, nvmlGpmMetric_t, nvmlReturn);
FIELD(nvml_gpm_metric, value, nvmlGpmMetric_t, value);
FIELD(nvml_gpm_request, version, nvmlGpmMetricsGet_t, version);
FIELD(nvml_gpm_request, count, nvmlGpmMetricsGet_t, numMetrics);
FIELD(nvml_gpm_request, earlier, nvmlGpmMetricsGet_t, sample1);
FIELD(nvml_gpm_request, later, nvmlGpmMetricsGet_t, sample2);
SAME(offsetof(nvml_gpm_request, metrics), offsetof(nvmlGpmMetricsGet_t, metrics));
SAME(sizeof(nvml_gpm_metric), sizeof(nvmlGpmMetric_t));

/* A parameter has the same size on both sides, and so has what it points to. */
template <class Ours, class Theirs>
constexpr bool is_alike = sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Ours> &&
			  !std::is_pointer_v<Theirs>;
template <class Ours, class Theirs>
constexpr bool is_alike<Ours *, Theirs *> = is_alike<Ours, Theirs>;
template <> constexpr bool is_alike<nvml_device *, nvmlDevice_t> = true;
template <> constexpr bool is_alike<nvml_gpm_sample *, nvmlGpmSample_t> = true;
template <>
constexpr bool is_alike<nvml_gpm_request, nvmlGpmMetricsGet_t> = sizeof(nvml_gpm_request) >=
								 sizeof(nvmlGpmMetricsGet_t);

template <class... Ours, class... Theirs>
constexpr bool are_alike(int (*)(Ours...), nvmlReturn_t (*)(Theirs...))
{
	return (is_alike<Ours, Theirs> && ...);
}

#define FUNCTION(name, ...) static_assert(are_alike((int (*)(__VA_ARGS__)) nullptr, name), #name);
NVML_FUNCTIONS(FUNCTION)
