#include "tools/cli/terminal/progress.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/cli/terminal/output.h"

#define QUIET_SECONDS 0.2 /* work shorter than this draws nothing */
#define REDRAW_NS 80000000
#define BAR_CELLS 24

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};
static struct sigaction earlier_actions[COUNT_OF(interrupts)];
static volatile sig_atomic_t caught;
static bool catching;

static struct {
    bool running, drawn;
    bool catches; /* interrupts are caught only for as long as the bar runs */
    char activity[64];
    uint64_t start_ns, start_done, drawn_ns, done;
} bar;

static void note_interrupt(int number)
{
    caught = number;
}

void cli_catch_interrupts(void)
{
    bar.catches = false;
    if (catching)
        return;
    catching = true;
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(interrupts); i++) {
        sigaction(interrupts[i], NULL, &earlier_actions[i]);
        if (earlier_actions[i].sa_handler != SIG_IGN) /* as under nohup */
            sigaction(interrupts[i], &action, NULL);
    }
}

void cli_release_interrupts(void)
{
    for (size_t i = 0; catching && i < COUNT_OF(interrupts); i++)
        sigaction(interrupts[i], &earlier_actions[i], NULL);
    catching = false;
    if (caught) {
        progress_erase();
        fflush(stdout);
        raise(caught);
    }
}

bool cli_interrupted(void)
{
    return caught != 0;
}

void progress_erase(void)
{
    if (bar.drawn) {
        fputs("\r\033[K", stderr);
        bar.drawn = false;
    }
}

static void draw(uint64_t done, uint64_t total, double seconds)
{
    double share = (double)done / (double)total, rate = (double)(done - bar.start_done) / seconds;
    struct text line = {0};
    text_printable(&line, slice_of(bar.activity));
    text_add(&line, " [");
    for (int cell = 0; cell < BAR_CELLS; cell++)
        text_add(&line, cell < (int)(share * BAR_CELLS) ? "#" : "-");
    text_printf(&line, "] %2d%%", (int)(share * 100));
    if (rate > 0) {
        text_add(&line, "  ");
        text_count(&line, rate);
        text_add(&line, "/s  ");
        text_duration(&line, (double)(total - done) / rate);
        text_add(&line, " left");
    }
    fprintf(stderr, "\r%.*s\033[K", (int)cli_columns(STDERR_FILENO) - 1, text_string(&line));
    bar.drawn = true;
    text_free(&line);
}

static void begin(const char *activity, uint64_t done, uint64_t now)
{
    if (!catching) {
        cli_catch_interrupts();
        bar.catches = true;
    }
    snprintf(bar.activity, sizeof bar.activity, "%s", activity);
    bar.running = true;
    bar.start_ns = now;
    bar.start_done = done;
}

static void end(void)
{
    progress_erase();
    bar.running = false;
    /* The work that follows may never ask cli_interrupted, so Ctrl-C must end the program again. */
    if (bar.catches && !caught)
        cli_release_interrupts();
}

static bool report_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
    (void)context;
    uint64_t now = clock_ns();
    if (done >= total) {
        end();
        return !caught;
    }
    if (!bar.running || done < bar.done || strncmp(activity, bar.activity, sizeof bar.activity - 1) != 0)
        begin(activity, done, now);
    bar.done = done;
    double seconds = (double)(now - bar.start_ns) / 1e9;
    if (seconds >= QUIET_SECONDS && now - bar.drawn_ns >= REDRAW_NS && cli_is_terminal(STDERR_FILENO)) {
        bar.drawn_ns = now;
        draw(done, total, seconds);
    }
    return !caught;
}

static void report_notice(void *context, const char *message)
{
    (void)context;
    cli_say("%s", message);
}

struct reporter cli_reporter(void)
{
    return (struct reporter){.progress = report_progress, .notice = report_notice};
}
