/* A stand-in nvidia-smi, for the two queries of tools/gpu-check: CSV, with no header or units. */
#include <nvml.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define PROCESSES_MAX 64

static void gpu_field_print(FILE *out, nvmlDevice_t device, const char *field)
{
	nvmlMemory_v2_t memory = { .version = nvmlMemory_v2 };
	nvmlUtilization_t busy;
	nvmlPciInfo_t pci;
	unsigned int value;

#define IS(name, call) (strcmp(field, name) == 0 && (call) == NVML_SUCCESS)
	if (IS("pci.bus_id", nvmlDeviceGetPciInfo(device, &pci)))
		fputs(pci.busId, out);
	else if (IS("utilization.gpu", nvmlDeviceGetUtilizationRates(device, &busy)))
		fprintf(out, "%u", busy.gpu);
	else if (IS("memory.used", nvmlDeviceGetMemoryInfo_v2(device, &memory)))
		fprintf(out, "%llu", memory.used >> 20);
	else if (IS("memory.total", nvmlDeviceGetMemoryInfo_v2(device, &memory)))
		fprintf(out, "%llu", memory.total >> 20);
	else if (IS("power.draw", nvmlDeviceGetPowerUsage(device, &value)) ||
		 IS("enforced.power.limit", nvmlDeviceGetEnforcedPowerLimit(device, &value)))
		fprintf(out, "%.2f", value / 1000.0);
	else if (IS("clocks.sm", nvmlDeviceGetClockInfo(device, NVML_CLOCK_SM, &value)) ||
		 IS("clocks.mem", nvmlDeviceGetClockInfo(device, NVML_CLOCK_MEM, &value)) ||
		 IS("clocks.max.sm", nvmlDeviceGetMaxClockInfo(device, NVML_CLOCK_SM, &value)) ||
		 IS("temperature.gpu",
		    nvmlDeviceGetTemperature(device, NVML_TEMPERATURE_GPU, &value)))
		fprintf(out, "%u", value);
	else
		fputs("[N/A]", out);
}

static void gpu_print(FILE *out, nvmlDevice_t device, const char *fields)
{
	for (const char *at = fields; *at; at += *at == ',') {
		const size_t length = strcspn(at, ",");
		char field[64];

		snprintf(field, sizeof(field), "%.*s", (int)length, at);
		gpu_field_print(out, device, field);
		at += length;
		fputs(*at ? ", " : "\n", out);
	}
}

static void processes_print(FILE *out, nvmlDevice_t device)
{
	nvmlProcessInfo_t infos[PROCESSES_MAX];
	unsigned int count = PROCESSES_MAX;

	if (nvmlDeviceGetComputeRunningProcesses(device, &count, infos))
		return;
	for (unsigned int i = 0; i < count; i++) {
		gpu_field_print(out, device, "pci.bus_id");
		fprintf(out, ", %u, %llu\n", infos[i].pid, infos[i].usedGpuMemory >> 20);
	}
}

int main(int argc, char **argv)
{
	static const char query[] = "--query-gpu=";
	FILE *out = fdopen(dup(STDOUT_FILENO), "w");
	unsigned int count;

	if (argc != 3 || !out || !freopen("/dev/null", "w", stdout) || nvmlInit() ||
	    nvmlDeviceGetCount(&count))
		return 1;
	for (unsigned int i = 0; i < count; i++) {
		nvmlDevice_t device;

		if (nvmlDeviceGetHandleByIndex(i, &device))
			return 1;
		if (strncmp(argv[1], query, strlen(query)) == 0)
			gpu_print(out, device, argv[1] + strlen(query));
		else if (strcmp(argv[1], "--query-compute-apps=gpu_bus_id,pid,used_memory") == 0)
			processes_print(out, device);
		else
			return 2;
	}
	return fclose(out) != 0;
}
