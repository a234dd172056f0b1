# `make vm` runs the core live tests on older kernels, in QEMU. It needs no root.
.PHONY: vm
vm: all simgpu $(BUILD)/vm/job
	$(Q)$(PYTEST) -o pythonpath=tests/live $(PYTEST_FLAGS) tests/vm

$(BUILD)/vm/job: tests/vm/job.c $(SIMGPU)/libcudart.so $(SIMGPU)/libcuda.so
	$(call msg,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -std=gnu11 $(WARNINGS) -O2 $(SIMGPU_INCLUDES) -o $@ $< -L$(SIMGPU) -lcudart -lcuda
