/* marker_nvtx SCENE: NVTX markers in a program with no CUDA. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#ifdef OLD_LIBRARY
#include <nvToolsExt.h>
#else
#include <nvtx3/nvToolsExt.h>
#endif

#include "gate.h"
#include "scene.h"

#define EVENT(type, member, value)                                        \
	(&(nvtxEventAttributes_t){ .version = NVTX_VERSION,               \
				   .size = sizeof(nvtxEventAttributes_t), \
				   .messageType = (type),                 \
				   .message.member = (value) })
#define NARROW(text) EVENT(NVTX_MESSAGE_TYPE_ASCII, ascii, text)
#define WIDE(text) EVENT(NVTX_MESSAGE_TYPE_UNICODE, unicode, text)
#define REGISTERED(handle) EVENT(NVTX_MESSAGE_TYPE_REGISTERED, registered, handle)

static void *end_range(void *id)
{
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

/* Every handle is made before a late tracer comes. */
static void tour(void)
{
	nvtxDomainHandle_t blas = nvtxDomainCreateA("blas"), net = nvtxDomainCreateW(L"réseau");
	nvtxStringHandle_t gemm = nvtxDomainRegisterStringA(blas, "gemm");
	nvtxStringHandle_t sum = nvtxDomainRegisterStringW(net, L"Σ");
	nvtxRangeId_t early = nvtxRangeStartA("early range"), ids[4];

	nvtxRangePushA("early push");
	gate_wait();
	nvtxRangePop();
	for (int i = 0; i < 3; i++) {
		nvtxRangePushA("step");
		nvtxRangePushW(L"größe ✓ 😀");
		nvtxMarkA("narrow mark");
		nvtxRangePop();
		nvtxRangePushEx(NARROW("forward"));
		nvtxDomainRangePushEx(blas, REGISTERED(gemm));
		nvtxDomainRangePop(blas);
		nvtxDomainRangePushEx(net, REGISTERED(sum));
		nvtxDomainRangePop(net);
		nvtxRangePop();
		nvtxRangePop();
	}
	ids[0] = nvtxRangeStartA("first");
	nvtxRangeEnd(early);
	ids[1] = nvtxRangeStartW(L"second");
	ids[2] = nvtxRangeStartEx(WIDE(L"third"));
	ids[3] = nvtxDomainRangeStartEx(net, NARROW("fourth"));
	nvtxRangeEnd(ids[1]);
	scene_on_threads(1, end_range, &ids[0]);
	nvtxDomainRangeEnd(net, ids[3]);
	nvtxRangeEnd(ids[2]);
	nvtxMarkW(L"wide mark");
	nvtxMarkEx(NARROW("event mark"));
	nvtxDomainMarkEx(blas, REGISTERED(gemm));
	nvtxDomainDestroy(blas);
}

static void unbalanced(void)
{
	nvtxDomainHandle_t a = nvtxDomainCreateA("a"), b = nvtxDomainCreateA("b");

	nvtxRangePop();
	nvtxRangeEnd(12345);
	nvtxDomainRangePushEx(a, NARROW("crossing a"));
	nvtxRangePop();
	nvtxDomainRangePushEx(b, NARROW("crossing b"));
	nvtxDomainRangePop(a);
	nvtxDomainRangePop(b);
	nvtxRangePushA("open push");
	nvtxRangeStartA("open range");
	nvtxRangePushA("closed");
	nvtxRangePop();
}

static void phase(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	nvtxDomainRangePushEx(domain, event);
	nvtxDomainRangePop(domain);
}

static const char *digits(size_t count)
{
	static char text[10001];

	for (size_t i = 0; i < count; i++)
		text[i] = '0' + i % 10;
	text[count] = 0;
	return text;
}

static void odd_names(void)
{
	static const size_t lengths[] = { 254, 255, 256, 511, 3000, 10000 };
	static wchar_t ticks[2001];

	phase(NULL, NARROW("say \"hi\" \\ back"));
	phase(NULL, NARROW("tab\tline\nescape\033[2J"));
	phase(NULL, NARROW("bad \xff\xc3 bytes"));
	phase(NULL, WIDE(((wchar_t[]){ 'w', 0xd800, 0x110000, -1, 0 })));
	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++)
		phase(NULL, NARROW(digits(lengths[i])));
	phase(NULL, WIDE(wmemset(ticks, L'✓', 2000)));
	phase(nvtxDomainCreateA(digits(600)), NARROW("long domain"));
	phase(NULL, &(nvtxEventAttributes_t){ .messageType = NVTX_MESSAGE_TYPE_ASCII,
					      .message.ascii = "no size" });

	phase(NULL, NULL);
	phase(nvtxDomainCreateA(NULL), NARROW(NULL));
	phase(nvtxDomainCreateW(NULL), WIDE(NULL));
	phase(NULL, REGISTERED(nvtxDomainRegisterStringA(NULL, NULL)));
	phase(NULL, EVENT(77, ascii, (char *)1));
	nvtxDomainResourceDestroy(nvtxDomainResourceCreate(NULL, NULL));
}

static void *register_and_push(void *domain_name)
{
	for (int i = 0; i < 200; i++) {
		nvtxDomainHandle_t domain = nvtxDomainCreateA(domain_name);
		char name[16];

		snprintf(name, sizeof(name), "name %d", i);
		phase(domain, REGISTERED(nvtxDomainRegisterStringA(domain, name)));
	}
	return NULL;
}

static void *fork_and_push(void *unused)
{
	const pid_t child = fork();
	int status;

	register_and_push(child ? "parent" : "child");
	if (!child)
		_exit(0);
	if (waitpid(child, &status, 0) < 0 || status)
		errx(1, "the child failed");
	return unused;
}

/* Each thread forks while the others are registering names. */
static void crowd(void)
{
	nvtxDomainCreateA("loads the agent");
	scene_on_threads(4, fork_and_push, NULL);
}

static void nested_pairs(const char *outer, const char *inner, int count)
{
	for (int i = 0; i < count; i++) {
		nvtxRangePushA(outer);
		nvtxRangePushA(inner);
		nvtxRangePop();
		nvtxRangePop();
	}
}

/* The test stops the tracer during the first part. */
static void flood(void)
{
	nvtxDomainCreateA("loads the agent");
	gate_wait();
	nested_pairs("outer", digits(600), 500);
	raise(SIGSTOP);
	nested_pairs("later outer", "later inner", 1);
}

/* The first call into NVTX is a push. */
static void plain(void)
{
	gate_wait();
	nested_pairs("outer", "inner", 5);
	nvtxMarkA("done");
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "tour", tour },
		{ "unbalanced", unbalanced },
		{ "odd-names", odd_names },
		{ "crowd", crowd },
		{ "flood", flood },
		{ "plain", plain },
		{},
	};

	scene_find(scenes, argv[argc - 1])->play();
	return 0;
}
