# The stand-in NVML, once with each nvml.h that tools/setup installs. It has folders of its own, so
# that a run on the simulated GPU gets made-up counters only if it asks for them.
nvml_headers = $(or $(BPFTRACE_GPU_DEPS),/var/cache/bpftrace-gpu)/nvml-$(1)/targets/x86_64-linux/include
NVML_SOURCES := tests/simgpu/nvml
NVML_FLAGS := -std=gnu11 $(WARNINGS) -O2 -g -D_GNU_SOURCE

simgpu: $(foreach version,12 13,$(if $(wildcard $(call nvml_headers,$(version))), \
	$(addprefix $(SIMGPU)/nvml-$(version)/,libnvidia-ml.so.1 nvidia-smi)))

$(SIMGPU)/nvml-%/libnvidia-ml.so.1: $(addprefix $(NVML_SOURCES)/,nvml.c settings.c settings.h)
	$(call msg,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(NVML_FLAGS) -isystem $(call nvml_headers,$*) -fPIC -shared \
		-Wl,-soname,$(@F),-z,defs -o $@ $(filter %.c,$^)

$(SIMGPU)/nvml-%/nvidia-smi: $(NVML_SOURCES)/smi.c $(SIMGPU)/nvml-%/libnvidia-ml.so.1
	$(call msg,CC,$@)
	$(Q)$(CC) $(NVML_FLAGS) -isystem $(call nvml_headers,$*) -Wl,-rpath,'$$ORIGIN' -o $@ $^
