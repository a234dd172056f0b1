/*
 * The input of capture_records_fuzz.c: pieces, each a byte of these flags and a chunk's records,
 * with CHUNK_MAGIC between them.
 */
#pragma once

/* Below these go the enum chunk_flag. */
#define PIECE_IN_A_CROWD 0x4	/* many processes are alive, so the timeline soon forgets things */
#define PIECE_DOUBLINGS_SHIFT 5 /* above this, how often the number of its copies is doubled */

#define FIRST_PIECE_NS 1000000000
#define PIECE_LASTS_NS 100000000
