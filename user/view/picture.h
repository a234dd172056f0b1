/* Some rows of a scene, worked out for a number of columns. The terminal and the SVG draw this. */
#pragma once

#include "view/axis.h"
#include "view/cells.h"
#include "view/scene.h"
#include "view/tally.h"

#define LABEL_SIZE 320

struct line {
	struct row row;
	bool is_heading; /* of an open process: it has only its label */
	enum layer layer;
	char label[LABEL_SIZE];
	struct short_text note; /* goes after the label, and matters more if both do not fit */
	span_list wide;		/* the longest first; they are not in the cells */
	struct cell *cells;
	struct cell *gaps; /* on the line of closed processes */
};

/* All zeroes is an empty one. */
struct picture {
	const struct scene *scene;
	struct grid grid;
	VECTOR(struct line) lines;
	VECTOR(const struct ink *) legend; /* one for each name in use */
};

/* These two also take one that is in use. */
int picture_label(struct picture *picture, const struct scene *scene, const struct row *rows,
		  size_t count);
int picture_fill(struct picture *picture, int columns);
void picture_clear(struct picture *picture);

/* How much of the time of a column, in all the line's processes, @weight is. */
double line_share(const struct picture *picture, const struct line *line, int column,
		  uint64_t weight);

/* "cudaLaunchKernel gemm<float>", "step 17". With @is_brief, a kernel has only its bare name. */
void span_label(const struct index *index, enum layer layer, const struct span *span, bool is_brief,
		char *label, size_t size);
void total_label(const struct index *index, const struct total *total, char label[LABEL_SIZE]);

/* "256 processes, 1.200 s to 1.450 s (250 ms)". */
void scene_describe(const struct scene *scene, char text[LABEL_SIZE]);
/* What the capture or its index lacks; empty if nothing. */
void scene_warn(const struct scene *scene, char text[LABEL_SIZE]);

/* Exactly what @row holds in the scene's window. */
struct statistics {
	struct tally tally; /* sorted */
	uint64_t count;
	double nanos;
	double whole_ns; /* the window, once for each process */
};

int statistics_take(struct statistics *statistics, const struct scene *scene,
		    const struct row *row);
