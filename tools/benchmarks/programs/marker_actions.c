/* Actions for caller.c in a program that marks its steps. Each marks one phase, or one frame. */
#include <dlfcn.h>
#include <err.h>
#include <ittnotify.h>
#include <nvtx3/nvToolsExt.h>
#include <string.h>

#include "actions.h"

#define PHASE_NAME "load_batch"

static __itt_domain *domain;
static __itt_string_handle *name;
static void (*step)(void);

static void prepare_itt(void)
{
	domain = __itt_domain_create("training");
	name = __itt_string_handle_create(PHASE_NAME);
}

static void itt_task(void)
{
	__itt_task_begin(domain, __itt_null, __itt_null, name);
	__itt_task_end(domain);
}

/* As PyTorch does it. */
static void itt_task_by_name(void)
{
	__itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create(PHASE_NAME));
	__itt_task_end(domain);
}

static void nvtx_push(void)
{
	nvtxRangePushA(PHASE_NAME);
	nvtxRangePop();
}

static void nvtx_start(void)
{
	nvtxRangeEnd(nvtxRangeStartA(PHASE_NAME));
}

static void find_step(void)
{
	step = (void (*)(void))dlsym(RTLD_DEFAULT, "train_step");
	if (!step)
		errx(1, "%s", dlerror());
}

static void call_step(void)
{
	step();
}

const struct action *action_find(const char *wanted)
{
	static const struct action actions[] = {
		{ "itt-task", prepare_itt, itt_task },
		{ "itt-task-by-name", prepare_itt, itt_task_by_name },
		{ "nvtx-push", NULL, nvtx_push },
		{ "nvtx-start", NULL, nvtx_start },
		{ "function", find_step, call_step },
	};

	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++)
		if (!strcmp(actions[i].name, wanted))
			return &actions[i];
	return NULL;
}
