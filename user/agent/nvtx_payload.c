/*
 * NVTX's payload extension. NCCL ends some plain pushes with its pop, so without it they stay open.
 * No payload is read.
 */
#include "agent/nvtx.h"
#include "agent/probe.h"

static const struct nvtx_event stand_in = { .message = { NVTX_NARROW, "(named in a payload)" } };

static void mark(const char *domain, const void *payloads, size_t count)
{
	(void)payloads, (void)count;
	nvtx_mark(domain, &stand_in);
}

static int push(const char *domain, const void *payloads, size_t count)
{
	(void)payloads, (void)count;
	return nvtx_push(domain, &stand_in);
}

static int pop(const char *domain, const void *payloads, size_t count)
{
	(void)payloads, (void)count;
	return nvtx_pop(domain);
}

static uint64_t start(const char *domain, const void *payloads, size_t count)
{
	(void)payloads, (void)count;
	return nvtx_start(domain, &stand_in);
}

static void end(const char *domain, uint64_t id, const void *payloads, size_t count)
{
	(void)payloads, (void)count;
	nvtx_end(domain, id);
}

static bool is_known(const struct nvtx_extension *extension)
{
	return extension->version == NVTX_MAJOR_VERSION && extension->size >= sizeof(*extension) &&
	       extension->id == NVTX_PAYLOAD_EXTENSION &&
	       extension->revision >= NVTX_PAYLOAD_OLDEST &&
	       extension->revision <= NVTX_PAYLOAD_NEWEST && extension->segment_count == 1 &&
	       /* Before NCCL 2.22 the same revision had only two slots. */
	       extension->segments->count > PAYLOAD_END;
}

/*
 * Each copy of NVTX calls this once for each extension that it uses, and switches off whatever we
 * leave alone. That is how we decline: after a result of 0, nvtxDomainIsEnabled() would say no, and
 * the program might skip its plain markers too.
 */
EXPORTED int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension)
{
	if (is_known(extension)) {
		intptr_t *slots = extension->segments->slots;

		slots[PAYLOAD_MARK] = (intptr_t)mark;
		slots[PAYLOAD_PUSH] = (intptr_t)push;
		slots[PAYLOAD_POP] = (intptr_t)pop;
		slots[PAYLOAD_START] = (intptr_t)start;
		slots[PAYLOAD_END] = (intptr_t)end;
	}
	return 1;
}
