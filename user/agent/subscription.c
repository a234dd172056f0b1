#include "agent/subscription.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/buffers.h"
#include "agent/cupti_library.h"
#include "agent/submissions.h"

/* Above the id of any function of either API. */
#define CALLBACK_ID_LIMIT 2048

enum stage {
	UNSUBSCRIBED,
	SUBSCRIBED,
	AWAITING_CALL, /* from here on only the callback may call CUPTI */
	FINALIZING,
};

static _Atomic enum stage stage;
static atomic_bool finalized;
static void *subscriber;

static bool advance(enum stage from, enum stage to)
{
	return atomic_compare_exchange_strong(&stage, &from, to);
}

static void on_call(void *context, uint32_t domain, uint32_t id, const void *data)
{
	const struct cupti_call *call = data;

	(void)context, (void)id;
	if (domain != CUPTI_DRIVER && domain != CUPTI_RUNTIME)
		return;
	/* A driver call inside a runtime call comes second, and its moment lies inside both. */
	if (stage == SUBSCRIBED && call->site == CUPTI_ENTER)
		submissions_note(call->correlation);
	/* The end of a call is the one place where NVIDIA calls it safe to finalize. */
	if (stage == AWAITING_CALL && call->site == CUPTI_EXIT &&
	    advance(AWAITING_CALL, FINALIZING)) {
		cupti.Unsubscribe(subscriber);
		if (!cupti.Finalize())
			buffers_write_off();
		finalized = true;
		stage = UNSUBSCRIBED;
	}
}

/* By name, so that the variants of a newer CUDA are found too. */
static bool submits_work(const char *name)
{
	static const char *const verbs[] = { "Launch", "GraphLaunch", "Memcpy", "Memset" };
	const char *verb = name + strspn(name, "_cuda");

	for (size_t i = 0; i < sizeof(verbs) / sizeof(*verbs); i++) {
		if (!strncmp(verb, verbs[i], strlen(verbs[i])))
			return true;
	}
	return false;
}

static int watch_submissions(enum cupti_domain domain)
{
	int result = 0;

	for (uint32_t id = 1; id < CALLBACK_ID_LIMIT && !result; id++) {
		const char *name = NULL;

		if (!cupti.GetCallbackName(domain, id, &name) && name && submits_work(name))
			result = cupti.EnableCallback(1, subscriber, domain, id);
	}
	return result;
}

int subscription_begin(void)
{
	const int result = stage == SUBSCRIBED ? cupti.EnableDomain(0, subscriber, CUPTI_DRIVER) :
						 cupti.Subscribe(&subscriber, on_call, NULL);

	if (result)
		return result;
	stage = SUBSCRIBED;
	return watch_submissions(CUPTI_DRIVER) ?: watch_submissions(CUPTI_RUNTIME);
}

/* Older ones crash a program that has graphs. */
bool subscription_can_finalize(void)
{
	return cupti.version >= CUPTI_VERSION_12_6;
}

void subscription_end(void)
{
	if (stage != SUBSCRIBED)
		return;
	if (subscription_can_finalize() && !cupti.EnableDomain(1, subscriber, CUPTI_DRIVER)) {
		stage = AWAITING_CALL;
		return;
	}
	cupti.Unsubscribe(subscriber);
	stage = UNSUBSCRIBED;
}

bool subscription_hold(void)
{
	return advance(AWAITING_CALL, SUBSCRIBED) || stage != FINALIZING;
}

bool subscription_take_finalized(void)
{
	return atomic_exchange(&finalized, false);
}

void subscription_forget(void)
{
	stage = UNSUBSCRIBED;
	finalized = false;
}
