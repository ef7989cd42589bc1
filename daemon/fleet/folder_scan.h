/*
 * One reading of the folder of pipelines, and what is needed to tell later whether it still holds.
 * Files are compared by their stat(), which follows links and works on any file system. inotify
 * would miss a swapped link, a new mount and a write from another machine.
 */
#pragma once

#include "common/cli/manifest.h"

/* A zeroed struct is no scan. */
struct folder_scan {
    json_t *files, *folders; /* by path, its stamp just before it was read; secrets are files too */
    json_t *problems;        /* by path; see folder_problem_add */
};

/* Fills both structs. The manifest has the good files alone, and is for manifest_free. */
void folder_scan_take(struct folder_scan *scan, struct manifest *manifest, const char *folder);
void folder_scan_release(struct folder_scan *scan);

/* Whether each path among these `files` or `folders` is still as it was. */
bool folder_stamps_hold(const json_t *stamps);
/* Adds the error, as error_show gives it, to the path's array, unless that has it. */
void folder_problem_add(json_t *problems, const char *path, const struct error *error);
