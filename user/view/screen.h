/* The interactive timeline: takes keys and redraws until the user quits. */
#pragma once

#include "view/subject.h"
#include "view/terminal.h"

/* The scene of @viewer must have a member. After -ESTALE it holds the window that was shown. */
int screen_run(struct terminal *terminal, const struct subject *subject, struct viewer *viewer);
