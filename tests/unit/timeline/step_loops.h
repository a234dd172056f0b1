/* Seeded programs to infer steps from. Each fills a trial that has just begun. */
#pragma once

#include "step_trial.h"

/* As an eager framework trains a network: forward, backward and optimiser, layer by layer. */
void make_framework_loop(struct trial *trial);
/* As people write a loop by hand: a random tree of small loops over a few kernels. */
void make_handwritten_loop(struct trial *trial);
/* Calls with no period, drawn independently or by a Markov chain. */
void make_random_calls(struct trial *trial);
