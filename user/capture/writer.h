/* Turns items into the chunks of a capture. It defines whatever an item refers to as needed. The
 * items of each process keep their order; those of different processes need not. */
#pragma once

#include "capture/format.h"
#include "capture/items.h"

/* Takes a finished chunk, whose data follows its header. Its error is passed on to the caller. */
typedef int chunk_sink(const struct chunk_header *chunk, void *context);

struct capture_writer;

struct capture_writer *capture_writer_new(const struct capture_info *info, chunk_sink *sink,
					  void *context);
void capture_writer_free(struct capture_writer *writer);

const struct capture_info *capture_writer_info(const struct capture_writer *writer);

/* Writes what goes before the first chunk. */
int capture_write_header(int descriptor);

/* None of these keeps a pointer. A thread with an empty name is not defined. */
int capture_write_call(struct capture_writer *writer, struct process *process,
		       struct thread *thread, const struct call *call);
int capture_write_marker(struct capture_writer *writer, struct process *process,
			 struct thread *thread, const struct marker *marker);
int capture_write_activity(struct capture_writer *writer, struct process *process,
			   const struct activity *activity);
int capture_write_sample(struct capture_writer *writer, struct process *process,
			 struct thread *thread, const struct sample *sample);
int capture_write_state(struct capture_writer *writer, struct process *process,
			struct thread *thread, const struct state_span *span);
/* @process is NULL for a reading of a device. */
int capture_write_reading(struct capture_writer *writer, struct process *process,
			  const struct reading *reading);
int capture_write_coverage(struct capture_writer *writer, struct process *process,
			   const struct coverage *coverage);
int capture_write_gap(struct capture_writer *writer, struct process *process,
		      const struct gap *gap);
int capture_write_note(struct capture_writer *writer, const char *text);
int capture_write_thread_end(struct capture_writer *writer, struct process *process, uint32_t tid,
			     int64_t end_ns);
/* @runs_on is for a process whose own capture ends here, in a merged one. */
int capture_write_process_end(struct capture_writer *writer, struct process *process,
			      int64_t end_ns, bool runs_on);

/* Any of the above. Processes and threads are written with their first other item. */
int capture_write(struct capture_writer *writer, struct process *process, struct thread *thread,
		  const struct item *item);

/*
 * Closes the open chunk, even an empty one, at @now_ns. CHUNK_IS_LAST in @flags marks it so;
 * CHUNK_STARTS_SEGMENT makes the next one stand alone.
 */
int capture_writer_flush(struct capture_writer *writer, int64_t now_ns, unsigned int flags);

/*
 * True when the segment is so long that reading a window would be slow. The next flush should then
 * start one, which is followed by repeats of the open ranges: see ranges_each_open().
 */
bool capture_writer_wants_segment(const struct capture_writer *writer);

/* Fills in the checksum of a header. */
void chunk_header_seal(struct chunk_header *header);
