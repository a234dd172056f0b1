/*
 * Follows fork, exec, exit and the loading of libraries, and rings a bell for the collector.
 *
 * A tracepoint on system calls would slow every system call on the machine. So a library is
 * noticed in two cheap steps: the loader asks for room for a file, and at a later page fault the
 * process has more executable pages. The loader faults on a library before any of its code runs.
 */
#include "shared.bpf.h"
#include <bpf/bpf_tracing.h>

#define MAP_PRIVATE 0x02
#define MAP_ANONYMOUS 0x20
#define SA_NOCLDSTOP 1
#define SIG_IGN ((void *)1)
#define NO_NEW_PRIVILEGES 1  /* in atomic_flags */
#define UNREADABLE_PROGRAM 1 /* in interp_flags */
#define PIDTYPE_PGID 2
#define PIDTYPE_SID 3
#define SIGCHLD 17
#define SIGSTOP 19
#define SIGTSTP 20

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Says only "look at the process table", so nothing is lost when it is full. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} bell SEC(".maps");

/* By the low bits of a pid, and never cleared. It spares others' page faults the look-up. */
static bool may_be_loading[1 << 16];

static __always_inline void slot_start_loading(struct process_slot *slot,
					       const struct task_struct *task)
{
	may_be_loading[(__u16)task->tgid] = true;
	slot->loading = 1;
}

static __always_inline void ring_bell(void)
{
	__u64 nothing = 0;

	bpf_ringbuf_output(&bell, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

/* Of several threads that exit at once, only one gets the slot. */
static __always_inline struct process_slot *slot_take(__u32 pid)
{
	__u32 index;
	struct process_slot *slot = slot_find(pid, &index);

	return slot && !bpf_map_delete_elem(&slot_of_pid, &pid) ? slot : NULL;
}

static __always_inline void slot_end(struct process_slot *slot)
{
	slot->ended_ns = bpf_ktime_get_ns();
	__sync_lock_test_and_set(&slot->state, SLOT_ENDED);
}

static __always_inline void slot_changed(struct process_slot *slot, bool held)
{
	if (held)
		slot->held_ns = bpf_ktime_get_ns();
	else
		__sync_val_compare_and_swap(&slot->unheld_ns, 0, bpf_ktime_get_ns());
	__sync_fetch_and_add(&slot->changes, 1);
	ring_bell();
}

static __always_inline void *stop_key_handler(const struct task_struct *task)
{
	return task->sighand->action[SIGTSTP - 1].sa.sa_handler;
}

/* A stop raises SIGCHLD too, which some programs (perf, for one) take to mean an exit. */
static __always_inline bool may_mistake_a_stop(const struct task_struct *parent)
{
	static const union {
		char name[8];
		__u64 word;
	} known_not_to[] = { { "sh" },	    { "bash" }, { "dash" },   { "zsh" },
			     { "busybox" }, { "make" }, { "timeout" } };
	const struct sigaction *action = &parent->sighand->action[SIGCHLD - 1].sa;
	__u64 name[2] = {};

	if (!action->sa_handler || action->sa_handler == SIG_IGN ||
	    (action->sa_flags & SA_NOCLDSTOP))
		return false;
	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(parent, mm, exe_file, f_path.dentry, d_name.name));
	for (__u32 i = 0; i < sizeof(known_not_to) / sizeof(known_not_to[0]); i++)
		if (name[0] == known_not_to[i].word)
			return false;
	return true;
}

static __always_inline bool is_a_job(const struct task_struct *task,
				     const struct task_struct *parent)
{
	return BPF_CORE_READ(task, signal, pids[PIDTYPE_SID]) ==
		       BPF_CORE_READ(parent, signal, pids[PIDTYPE_SID]) &&
	       BPF_CORE_READ(task, signal, pids[PIDTYPE_PGID]) !=
		       BPF_CORE_READ(parent, signal, pids[PIDTYPE_PGID]);
}

/* The flag is each thread's own, so the collector's look at the first one is not enough. */
static __always_inline bool may_follow(const struct task_struct *task)
{
	return !settings.only_uid || (task->cred->euid.val == settings.only_uid &&
				      (task->atomic_flags & NO_NEW_PRIVILEGES));
}

/* Shells with job control, su, sudo and debuggers act when a child stops: leave theirs alone. */
static __always_inline bool may_stop(const struct task_struct *task)
{
	const struct task_struct *parent = task->real_parent;
	void *handler = stop_key_handler(parent);

	if (task->ptrace || !may_follow(task))
		return false;
	if (visible_pid(parent) == settings.tracer_pid)
		return true;
	if ((handler && handler != stop_key_handler(task)) || is_a_job(task, parent) ||
	    may_mistake_a_stop(parent))
		return false;
	return parent->cred->euid.val == task->cred->euid.val;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
	struct process_slot *from, *slot;
	__u32 index;

	if (child->pid != child->tgid)
		return 0;
	if (!may_follow(parent)) {
		/* The collector may have given a slot to the pid's last owner as that one exited.
		 */
		slot = slot_take(visible_pid(child));
		if (slot)
			slot_end(slot);
		return 0;
	}
	from = slot_find(visible_pid(parent), &index);
	if (!from)
		return 0;
	slot = slot_create(visible_pid(child), bpf_ktime_get_ns(), &index);
	if (slot) {
		slot->parent = from->lineage ?: from->serial;
		slot->sampled = from->sampled;
		slot->python = from->python;
	}
	/*
	 * Probes do not follow a fork. A child that borrows its parent's memory is about to exec.
	 */
	if (slot && child->mm != parent->mm &&
	    (from->is_probed || from->changes != from->changes_handled))
		slot_start_loading(slot, child);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_tid, struct linux_binprm *program)
{
	/* The memory of a program that its user may run but not read is closed to them. */
	const bool is_closed = settings.only_uid && (program->interp_flags & UNREADABLE_PROGRAM);
	const __u32 pid = visible_pid(task);
	struct process_slot *old = slot_take(pid), *slot;
	__u32 index;

	if (!pid || (!old && !settings.system_wide))
		return 0;
	slot = may_follow(task) && !is_closed ? slot_create(pid, bpf_ktime_get_ns(), &index) : NULL;
	if (slot && old) {
		slot->lineage = old->lineage ?: old->serial;
		slot->parent = old->parent;
		slot->sampled = old->sampled || !settings.system_wide;
	}
	if (slot)
		slot_start_loading(slot, task);
	/* Last, so that the collector never finds the process gone. */
	if (old)
		slot_end(old);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_process_exit, struct task_struct *task)
{
	struct process_slot *slot =
		task->signal->live.counter ? NULL : slot_take(visible_pid(task));

	if (slot) {
		slot_end(slot);
		ring_bell();
	}
	return 0;
}

/* A process may bring libraries into the traced cgroup that we have not probed. */
SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, void *cgroup, const char *path, struct task_struct *task)
{
	__u32 index;
	struct process_slot *slot = slot_find(visible_pid(task), &index);

	if (slot)
		slot_changed(slot, false);
	return 0;
}

SEC("tp_btf/vm_unmapped_area")
int on_mapping(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
	struct process_slot *slot;
	__u32 index;

	if (syscall_number(regs) != SYSCALL_MMAP ||
	    (syscall_fourth_argument(regs) & (MAP_PRIVATE | MAP_ANONYMOUS)) != MAP_PRIVATE)
		return 0;
	slot = slot_get(task, &index);
	if (!slot)
		return 0;
	if (!slot->loading || task->mm->exec_vm < slot->code_pages)
		slot->code_pages = task->mm->exec_vm;
	slot_start_loading(slot, task);
	return 0;
}

SEC("tp_btf/page_fault_user")
int on_page_fault(void *ctx)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct process_slot *slot = NULL;
	__u32 index;

	if (may_be_loading[(__u16)task->tgid])
		slot = slot_find(visible_pid(task), &index);
	if (!slot || !slot->loading || task->mm->exec_vm <= slot->code_pages)
		return 0;
	slot->loading = 0;
	slot_changed(slot, switches.holding && may_stop(task) && !bpf_send_signal(SIGSTOP));
	return 0;
}
