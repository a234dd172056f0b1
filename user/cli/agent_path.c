#include "cli/agent_path.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "markers.h"

#define INSTALLED_FOLDER "lib/bpftrace-gpu/"

/* Beside the program, as make builds it, or where make install puts it. */
int agent_path_find(char path[PATH_MAX])
{
	const ssize_t length = readlink("/proc/self/exe", path,
					PATH_MAX - sizeof(INSTALLED_FOLDER AGENT_FILE_NAME));
	char *slash = length > 0 ? memrchr(path, '/', length) : NULL;

	if (!slash)
		return log_errno("cannot tell where this program is");
	stpcpy(slash + 1, AGENT_FILE_NAME);
	if (!access(path, R_OK))
		return 0;
	slash = memrchr(path, '/', slash - path) ?: slash;
	stpcpy(slash + 1, INSTALLED_FOLDER AGENT_FILE_NAME);
	if (!access(path, R_OK))
		return 0;
	return log_error(
		-ENOENT,
		"there is no %s, which NVTX and ITT markers and --kernels need.\n"
		"Install with make install, or keep the agent that make builds beside this program.",
		path);
}
