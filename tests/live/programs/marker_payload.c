/* marker_payload SCENE: NVTX's extensions, mixed with its plain calls. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdlib.h>

#include "gate.h"
#include "scene.h"

#define NAMED(text)                                                        \
	(&(nvtxEventAttributes_t){ .version = NVTX_VERSION,                \
				   .size = sizeof(nvtxEventAttributes_t),  \
				   .messageType = NVTX_MESSAGE_TYPE_ASCII, \
				   .message.ascii = (text) })
#define SLOTS 63

static const nvtxPayloadData_t payload = { NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, 5, "text" };

/* The extension is set up before a late tracer comes. */
static void mixed(void)
{
	nvtxDomainHandle_t net = nvtxDomainCreateA("net");
	nvtxRangeId_t plain, loaded;

	nvtxPayloadSchemaRegister(net, &(nvtxPayloadSchemaAttr_t){});
	gate_wait();
	nvtxRangePushA("outer");
	nvtxDomainRangePushEx(net, NAMED("init"));
	nvtxRangePopPayload(net, &payload, 1);
	nvtxRangePushPayload(net, &payload, 1);
	nvtxMarkPayload(net, &payload, 1);
	nvtxDomainRangePop(net);
	nvtxRangePushPayload(NULL, NULL, 0);
	nvtxRangePopPayload(NULL, NULL, 0);
	nvtxRangePopPayload(NULL, &payload, 1);

	plain = nvtxDomainRangeStartEx(net, NAMED("transfer"));
	loaded = nvtxRangeStartPayload(NULL, &payload, 1);
	nvtxRangeEndPayload(net, plain, &payload, 1);
	nvtxRangeEnd(loaded);
}

static void *push_and_pop(void *barrier)
{
	pthread_barrier_wait(barrier);
	nvtxRangePushPayload(NULL, &payload, 1);
	nvtxRangePopPayload(NULL, &payload, 1);
	return NULL;
}

/* The first call into NVTX is the extension's, on every thread at once. */
static void crowd(void)
{
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, 8);
	scene_on_threads(8, push_and_pop, &barrier);
}

static void unserved(void)
{
	nvtxCounterSampleInt64(NULL, nvtxCounterRegister(NULL, &(nvtxCounterAttr_t){}), 1);
	nvtxCounterSampleFloat64(NULL, 1, 1);
	nvtxCounterSample(NULL, 1, NULL, 0);
	nvtxMemHeapReset(NULL, nvtxMemHeapRegister(NULL, &(nvtxMemHeapDesc_t){}));
	nvtxMemRegionsRegister(NULL, &(nvtxMemRegionsRegisterBatch_t){});
	nvtxScopeRegister(NULL, &(nvtxScopeAttr_t){});
	nvtxEventSubmit(NULL, &payload, 1);
	nvtxMarkPayload(NULL, &payload, 1);
	if (nvtxDomainIsEnabled(NULL))
		nvtxMarkA("enabled");
}

/* Prints how many slots the agent fills for clients that no installed header makes. */
static void offers(void)
{
	enum {
		SIZE = sizeof(nvtxExtModuleInfo_t),
		ID = NVTX_EXT_PAYLOAD_MODULEID
	};
	static const struct offer {
		const char *name;
		uint16_t version, size;
		size_t segments, slots;
	} all[] = {
		{ "usual", NVTX_VERSION, SIZE, 1, SLOTS },
		{ "two-slots", NVTX_VERSION, SIZE, 1, 2 },
		{ "no-segment", NVTX_VERSION, SIZE, 0, SLOTS },
		{ "short", NVTX_VERSION, 8, 1, SLOTS },
		{ "next-nvtx", NVTX_VERSION + 1, SIZE, 1, SLOTS },
		{},
	};
	void *agent = dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW);
	NvtxExtInitializeInjectionFunc_t initialize =
		dlsym(agent, "InitializeInjectionNvtxExtension");

	for (const struct offer *offer = all; offer->name; offer++) {
		intptr_t slots[SLOTS] = {};
		nvtxExtModuleSegment_t segment = { 0, offer->slots, slots };
		int filled = 0;

		initialize(&(nvtxExtModuleInfo_t){ offer->version, offer->size, ID,
						   NVTX_EXT_PAYLOAD_COMPATID, offer->segments,
						   &segment, NULL, NULL });
		for (int i = 0; i < SLOTS; i++)
			filled += slots[i] != 0;
		printf("%s %d\n", offer->name, filled);
	}
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "mixed", mixed },
		{ "crowd", crowd },
		{ "unserved", unserved },
		{ "offers", offers },
		{},
	};

	scene_find(scenes, argv[argc - 1])->play();
	return 0;
}
