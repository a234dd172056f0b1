# `make simgpu` builds the simulated GPU (docs/simulator.md) and the demo's workload, with no toolkit.
SIMGPU := $(BUILD)/simgpu
SIMGPU_INCLUDES := -D_GNU_SOURCE -Itests/simgpu
simgpu_objects = $(patsubst tests/simgpu/%.c,$(SIMGPU)/objects/%.o, \
	tests/simgpu/truth.c $(wildcard tests/simgpu/$(1)/*.c))

.PHONY: simgpu
simgpu: $(addprefix $(SIMGPU)/,libcuda.so libcudart.so libcudart_static.a) $(BUILD)/workloads/training

# Signatures are CUDA's, so many parameters go unused.
$(SIMGPU)/objects/%.o: tests/simgpu/%.c
	$(call msg,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -std=gnu11 $(WARNINGS) -Wno-unused-parameter -O2 -g -fPIC -fvisibility=hidden \
		$(SIMGPU_INCLUDES) -MMD -MP -c -o $@ $<

$(SIMGPU)/libcuda.so.1: $(call simgpu_objects,driver)
	$(call msg,LINK,$@)
	$(Q)$(CC) -shared -Wl,-soname,$(@F),-z,defs -o $@ $^ -pthread

# Programs that nvcc linked ask for symbols versioned with the library's name.
$(SIMGPU)/libcudart.so.13: $(call simgpu_objects,runtime)
	$(call msg,LINK,$@)
	$(Q)$(CC) -shared -Wl,-soname,$(@F),-z,defs,--default-symver,-rpath,'$$ORIGIN' -o $@ $^ \
		-pthread -ldl

$(SIMGPU)/libcudart_static.a: $(call simgpu_objects,runtime)
	$(call msg,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

simgpu: $(SIMGPU)/libnccl.so.2 $(SIMGPU)/libnccl_static.a
$(SIMGPU)/libnccl.so.2: $(SIMGPU)/objects/nccl/nccl.o $(SIMGPU)/libcuda.so.1
	$(call msg,LINK,$@)
	$(Q)$(CC) -shared -Wl,-soname,$(@F),-z,defs -o $@ $^

$(SIMGPU)/libnccl_static.a: $(SIMGPU)/objects/nccl/nccl.o
	$(call msg,AR,$@)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

# The stand-in CUPTI takes its records and constants from NVIDIA's headers, which tools/setup installs.
SIMGPU_HEADERS := $(addprefix $(or $(BPFTRACE_GPU_DEPS),/var/cache/bpftrace-gpu)/, \
	$(addsuffix /targets/x86_64-linux/include,cupti-13 cudart-13))
ifeq ($(wildcard $(SIMGPU_HEADERS)),$(strip $(SIMGPU_HEADERS)))
simgpu: $(SIMGPU)/libcupti.so.13
endif

$(SIMGPU)/objects/cupti/%.o: SIMGPU_INCLUDES += -DCUPTI_LIB $(addprefix -isystem ,$(SIMGPU_HEADERS))
$(SIMGPU)/libcupti.so.13: $(call simgpu_objects,cupti) $(SIMGPU)/libcuda.so.1
	$(call msg,LINK,$@)
	$(Q)$(CC) -shared -Wl,-soname,$(@F),-z,defs,-z,nodelete -o $@ $^ -pthread

$(SIMGPU)/libcuda.so: $(SIMGPU)/libcuda.so.1
$(SIMGPU)/libcudart.so: $(SIMGPU)/libcudart.so.13
$(SIMGPU)/libcuda.so $(SIMGPU)/libcudart.so:
	$(Q)ln -sf $(<F) $@

# A sub-make, because what the makefiles find on the machine changes with the set-up.
.PHONY: demo
demo:
	$(Q)tools/setup demo
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all simgpu
	$(Q)tools/demo

$(BUILD)/workloads/training: tools/workloads/training.c $(wildcard tests/simgpu/*.h)
	$(call msg,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -std=gnu11 $(WARNINGS) -O2 -g $(SIMGPU_INCLUDES) -o $@ $< -ldl

include tests/simgpu/nvml/nvml.mk
-include $(wildcard $(SIMGPU)/objects/*.d $(SIMGPU)/objects/*/*.d)
