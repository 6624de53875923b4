/* The progress bar on standard error, and stopping long work with Ctrl-C. For the main thread only. */
#ifndef FEEDFS_TOOLS_CLI_TERMINAL_PROGRESS_H
#define FEEDFS_TOOLS_CLI_TERMINAL_PROGRESS_H

#include "cache/system/parallel.h"

/* Draws a bar if standard error is a terminal, and prints notices there in any case. While work is in
 * progress, an interrupt makes it stop. */
struct reporter cli_reporter(void);

/* Takes the bar off the screen until its next update. */
void progress_erase(void);

/* For a command with something to clean up: from now on the first SIGINT, SIGTERM or SIGHUP only sets
 * cli_interrupted, and makes a blocked system call fail with EINTR. The second ends the program. */
void cli_catch_interrupts(void);

/* Undoes that. If a signal was caught meanwhile, it is raised again and ends the program. */
void cli_release_interrupts(void);

bool cli_interrupted(void);

#endif
