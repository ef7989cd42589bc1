/* Command lines. A command is declared once; parsing, help and usage errors come from that. */
#pragma once

#include "common/error.h"

/* A list of these ends with one that has no name. */
struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in the help, such as "FILE"; NULL for a switch */
    const char *help;
    const char *environment; /* the environment variable that sets it too, or NULL */
    char letter;             /* the short form, or 0 */
};

struct invocation {
    const struct program *program;
    const struct command *command;
    char **arguments; /* what is left after the command's name and the flags */
    size_t argument_count;
    json_t *given;    /* by flag name, an array of each value given ("" for a switch) */
    json_t *settings; /* a command may put its config file's values here, as text by flag name */
};

struct command {
    const char *name;      /* one word or two: "sync", "pipeline create" */
    const char *arguments; /* for the usage line, such as "ID"; or NULL */
    size_t fewest_arguments, most_arguments;
    const char *summary; /* one line; NULL keeps the command out of the help */
    const char *details; /* paragraphs and examples for its own help, or NULL */
    const struct flag *flags;
    int (*run)(struct invocation *invocation); /* returns the exit status */
    bool is_default;                           /* runs when no command is named */
};

/*
 * Makes a `struct command` one of the program's. The linker gathers these into one array, in the
 * order of the files in Makemodule.am.
 */
#define REGISTER_COMMAND(descriptor)                                                               \
    static const struct command *const registered_command                                          \
        __attribute__((section("commands"), used)) = &(descriptor)

struct program {
    const char *name, *summary;
    const struct flag *flags; /* taken by every command, before or after its name */
    /* Prints what the flag's value may be, or with NULL the next argument, one a line. Or NULL. */
    void (*suggest)(const struct invocation *invocation, const struct flag *flag);
};

/*
 * Handles --help and --version, and returns 2 for bad usage, or else what the command returns.
 * "--complete WORD..." is for shells: it prints what the last word may be, as lines of WORD or
 * WORD:DESCRIPTION, or "/" for the name of a file.
 */
int program_run(const struct program *program, int argc, char **argv);

/* The flag's last value on the command line, or NULL. */
const char *flag_given(const struct invocation *invocation, const char *name);
/* From the command line, else `settings`, else the environment; or NULL. */
const char *flag_value(const struct invocation *invocation, const char *name);
/* These leave `*value` alone if the flag is not set, and fail with ERROR_INVALID if it is bad. */
bool flag_integer(const struct invocation *invocation, const char *name, long lowest, long highest,
                  long *value, struct error *error) MUST_CHECK;
bool flag_duration(const struct invocation *invocation, const char *name, double *value,
                   struct error *error) MUST_CHECK;
bool flag_positive_duration(const struct invocation *invocation, const char *name, double *value,
                            struct error *error) MUST_CHECK;
/* On the command line a switch has no value. In a file or the environment it is true or false. */
bool flag_switch(const struct invocation *invocation, const char *name, bool *on,
                 struct error *error) MUST_CHECK;
