/* One pipeline's workflow in memory, with a stand-in for the scheduler and its destinations. */
#pragma once

#include "workflows/commands.h"

enum { PLACE_COUNT = 3 };

/* How a run ends. */
enum ending {
    ENDS_WELL,
    ENDS_LOADING,
    ENDS_WITH_WARNING,
    ENDS_STOPPED,
    ENDS_TRANSIENT,
    ENDS_BLOCKED,
    ENDS_STREAM_FAILED,
    ENDS_ANOTHER_WRITER,
    ENDS_FENCED,
    ENDS_IN_CRASH, /* after its work is done, and before that is reported */
    ENDS_UNBEGUN,  /* the store could not make its request */
    ENDING_COUNT,
};

struct world {
    struct arena arena;
    struct pipeline_state *state;
    int64_t last_id;

    int place;                 /* the destination that the pipeline's document names */
    bool claimed[PLACE_COUNT]; /* the pipeline holds streams there */
    bool told[PLACE_COUNT];    /* its user was told that they could not be given up */
    int64_t commits;

    struct job *running; /* or NULL */
    struct run_request request;
    int run_place;
    bool has_work;
    bool is_slow; /* set by a test: runs take longer than a short job should */
    enum { OFFERS_NOTHING, OFFERS_PROBES, OFFERS_GATE } offer; /* likewise: what a source offers */
};

/* The pipeline is created, and active. */
void world_init(struct world *world);
void world_release(struct world *world);
/* Gives new jobs their ids, as the store does. */
void world_save(struct world *world);

void world_wish(struct world *world, enum desired_status wish, bool drop_data);
void world_edit(struct world *world, int place);
/* Edits only the schedules. Bit 0 of `chosen` is an hourly verify, and the next two are others. */
void world_set_schedules(struct world *world, unsigned chosen);
/* Lets time pass, and does what each daemon's timer would. Gives the job that starts, or NULL. */
struct job *world_fire(struct world *world, int64_t seconds_later);

/* Claims and begins the next job, waiting for it if need be. False if none is queued. */
bool world_claim(struct world *world);
/* The running sync reports that it has loaded, and goes on. */
void world_report_progress(struct world *world);
void world_end_run(struct world *world, enum ending ending);
/* Claims the next job, which must be of this kind, and ends its run. Returns the job. */
struct job *world_run(struct world *world, const struct job_kind *kind, enum ending ending);
