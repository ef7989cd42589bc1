/*
 * Applies what the folder of pipelines declares. Each file is refused or accepted on its own, so
 * that one team's mistake does not hold up another's new key. Nothing is ever deleted.
 */
#pragma once

#include "common/cli/manifest.h"
#include "http/relay.h"

struct folder_applier {
    struct relay *relay; /* borrowed */
    const char *folder;
    /*
     * By kind and id, {"value", "file"} as last applied; NULL at first. Only what differs is sent,
     * so a daemon whose mount lags behind another's does not undo that one's change.
     */
    json_t *applied;
};

/*
 * Waits for the daemon, so it is not for the loop. Adds each refusal to `problems`. False if it was
 * cut short, by the store, a shutdown or another daemon, and should soon be run again.
 */
bool folder_apply(struct folder_applier *applier, const struct manifest *manifest,
                  json_t *problems);
