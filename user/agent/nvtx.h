/* NVTX's plain calls, which its extensions share so that either may end the other's range. */
#pragma once

#include "agent/nvtx_abi.h"

/* A null @domain is the default one. None keeps a pointer into @event. */
void nvtx_mark(const char *domain, const struct nvtx_event *event);
uint64_t nvtx_start(const char *domain, const struct nvtx_event *event);
void nvtx_end(const char *domain, uint64_t id);
int nvtx_push(const char *domain, const struct nvtx_event *event);
int nvtx_pop(const char *domain);
