#include "base/privileges.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"

/* The third is for tracefs, /proc/PID/map_files, and perf events on Debian's kernels. */
#define FOR_TRACING (1ULL << CAP_BPF | 1ULL << CAP_PERFMON | 1ULL << CAP_SYS_ADMIN)
#define FOR_FILES (1ULL << CAP_DAC_OVERRIDE)

static int capabilities_set(uint64_t effective, uint64_t permitted)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	const struct __user_cap_data_struct halves[2] = {
		{ .effective = effective, .permitted = permitted },
		{ .effective = effective >> 32, .permitted = permitted >> 32 },
	};

	return (int)syscall(SYS_capset, &header, halves);
}

int user_become(uid_t uid, gid_t gid)
{
	const struct passwd *user = getpwuid(uid);

	return (user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) || setgid(gid) ||
	       setuid(uid);
}

int privileges_confine(uid_t uid, gid_t gid)
{
	if (prctl(PR_SET_KEEPCAPS, 1) || user_become(uid, gid) || prctl(PR_SET_DUMPABLE, 0) ||
	    capabilities_set(FOR_TRACING, FOR_TRACING | FOR_FILES))
		return log_errno("cannot give up root and keep what BPF needs");
	return 0;
}

void privileges_reach_files(bool on)
{
	const int error = errno;

	if (geteuid() && prctl(PR_GET_KEEPCAPS))
		capabilities_set(FOR_TRACING | (on ? FOR_FILES : 0), FOR_TRACING | FOR_FILES);
	errno = error;
}

void privileges_drop(void)
{
	if (geteuid())
		capabilities_set(0, 0);
}
