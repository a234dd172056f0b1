/* Sends each kernel's name once, while the process that holds it is certain to be there. */
#pragma once

#include "rings.bpf.h"

/* How drivers 575 and 595 begin a CUfunction (tag 1) and a CUkernel (tag 2). Not documented. */
struct kernel_handle {
	__u32 tag;
	__u32 padding;
	__u64 name;
};

struct name_key {
	__u64 handle;
	__u32 serial;
	__u32 generation;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 131072);
	__type(key, struct name_key);
	__type(value, __u8);
} named SEC(".maps");

/* Returns 1 if more follows. Global, so that the verifier walks it once and not once a piece. */
__noinline int name_send_piece(struct thread_state *thread, __u64 handle, __u64 address,
			       __u32 piece)
{
	struct name_record record = { .handle = handle, .piece = piece };
	long length;

	if (!thread)
		return -1;
	record.head = thread->call.head;
	record.head.type = RECORD_NAME;
	record.name_generation = thread->call.name_generation;
	length = bpf_probe_read_user_str(record.text, NAME_PIECE_SIZE + 1,
					 (const char *)address + (__u64)piece * NAME_PIECE_SIZE);
	if (length < 0)
		record.unread_address = address;
	if (ring_send(&record.head, sizeof(record)))
		return -1;
	return length > NAME_PIECE_SIZE;
}

/* Sends the string at @address as the name of @handle; with no address, asks the handle. */
__noinline int name_send(struct thread_state *thread, __u64 handle, __u64 address)
{
	struct name_key key = { .handle = handle };
	struct kernel_handle contents;
	const __u8 yes = 1;
	int more = 1;

	if (!thread)
		return 0;
	key.serial = thread->serial;
	key.generation = thread->call.name_generation;
	if (!address) {
		if (bpf_map_lookup_elem(&named, &key))
			return 0;
		if (!bpf_probe_read_user(&contents, sizeof(contents), (const void *)handle) &&
		    (contents.tag == 1 || contents.tag == 2))
			address = contents.name;
	}
	for (__u32 piece = 0; address && more > 0 && piece < NAME_PIECES_MAX; piece++)
		more = name_send_piece(thread, handle, address, piece);
	if (more >= 0)
		bpf_map_update_elem(&named, &key, &yes, BPF_ANY);
	return 0;
}
