#include "collector/launch.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output_file.h"
#include "activity.h"
#include "markers.h"

struct launch {
	const char *name;
	pid_t pid;
	int channel; /* the word to start goes one way, and an errno may come back */
	bool started;
	bool ended;
	int status;
};

static int become_sudo_caller(void)
{
	const struct passwd *user;
	uid_t uid;
	gid_t gid;

	if (!sudo_caller(&uid, &gid))
		return 0;
	user = getpwuid(uid);
	if (user && (setenv("HOME", user->pw_dir, 1) || setenv("USER", user->pw_name, 1) ||
		     setenv("LOGNAME", user->pw_name, 1)))
		return -1;
	return (user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) || setgid(gid) ||
	       setuid(uid);
}

/* Each variable names one library, and one that is set is somebody's choice. */
static void agent_offer(const struct agent_offer *agent)
{
	if ((agent->for_markers || agent->for_kernels) && access(agent->path, R_OK)) {
		log_errno("the command runs without the agent, as its user cannot read %s",
			  agent->path);
		return;
	}
	if (agent->for_markers) {
		setenv(NVTX_VARIABLE, agent->path, 0);
		setenv(ITT_VARIABLE, agent->path, 0);
	}
	if (agent->for_kernels)
		setenv(CUDA_INJECTION_VARIABLE, agent->path, 0);
}

static void __attribute__((noreturn))
child_run(char *const *command, const struct agent_offer *agent, int channel)
{
	int error;

	if (read(channel, &error, 1) != 1)
		_exit(1);
	if (!become_sudo_caller()) {
		/* In case the tracer and the guardian of its holds are killed together. */
		prctl(PR_SET_PDEATHSIG, SIGCONT);
		agent_offer(agent);
		execvp(command[0], command);
	}
	error = errno;
	send(channel, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(error == ENOENT ? 127 : 126);
}

int launch_new(char *const *command, const struct agent_offer *agent, struct launch **result)
{
	struct launch *launch = malloc(sizeof(*launch));
	int ends[2], error = 0;

	if (!launch || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
		free(launch);
		return log_errno("cannot start %s", command[0]);
	}
	*launch = (struct launch){ .name = command[0], .pid = fork(), .channel = ends[0] };
	if (!launch->pid) {
		close(ends[0]);
		child_run(command, agent, ends[1]);
	}
	if (launch->pid < 0)
		error = log_errno("cannot start %s", command[0]);
	close(ends[1]);
	if (error)
		launch_free(launch);
	else
		*result = launch;
	return error;
}

void launch_free(struct launch *launch)
{
	if (launch)
		close(launch->channel);
	free(launch);
}

pid_t launch_pid(const struct launch *launch)
{
	return launch->pid;
}

int launch_start(struct launch *launch)
{
	int error, status;

	if (send(launch->channel, "", 1, MSG_NOSIGNAL) != 1)
		return log_errno("cannot start %s", launch->name);
	launch->started = true;
	if (read(launch->channel, &error, sizeof(error)) != sizeof(error))
		return 0;
	launch_ended(launch, true, &status);
	return log_error(-error, "cannot run %s: %s.\n%s", launch->name, strerror(error),
			 error == ENOENT ? "Give its full path: sudo has its own PATH." :
					   "Check that you can run it without sudo.");
}

bool launch_was_started(const struct launch *launch)
{
	return launch->started;
}

bool launch_ended(struct launch *launch, bool wait, int *status)
{
	int raw;

	if (!launch->ended && waitpid(launch->pid, &raw, wait ? 0 : WNOHANG) == launch->pid) {
		launch->ended = true;
		launch->status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
	}
	if (launch->ended)
		*status = launch->status;
	return launch->ended;
}
