#include "common/cli/command.h"
#include "common/time_parse.h"

#include "common/json.h"
#include "common/text.h"
#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The linker defines these at both ends of the section that REGISTER_COMMAND fills. */
extern const struct command *const commands[] __asm__("__start_commands");
extern const struct command *const commands_end[] __asm__("__stop_commands");

#define FOR_EACH_COMMAND(each)                                                                     \
    for (const struct command *const *(each) = commands; (each) < commands_end; (each)++)

static const struct flag universal_flags[] = {
    {"help", NULL, "Show this help", NULL, 'h'},
    {"version", NULL, "Show the version", NULL, 0},
    {0},
};

/* The n-th flag that the invocation accepts, or NULL after the last. */
static const struct flag *nth_flag(const struct invocation *invocation, size_t n)
{
    const struct flag *lists[] = {invocation->command ? invocation->command->flags : NULL,
                                  invocation->program->flags, universal_flags};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct flag *flag = lists[i]; flag && flag->name; flag++)
            if (n-- == 0)
                return flag;
    return NULL;
}

/* The flag that a word such as "--name", "--name=value", "-n" or "-nvalue" stands for. */
static const struct flag *find_flag(const struct invocation *invocation, const char *word)
{
    size_t size = strcspn(word + 2, "=");
    const struct flag *flag;

    for (size_t i = 0; (flag = nth_flag(invocation, i)); i++)
        if (word[1] == '-' ? strlen(flag->name) == size && !strncmp(flag->name, word + 2, size)
                           : flag->letter == word[1])
            break;
    return flag;
}

static const char *attached_value(const char *word)
{
    const char *equals = strchr(word, '=');

    if (word[1] == '-')
        return equals ? equals + 1 : NULL;
    return word[2] ? word + 2 + (word[2] == '=') : NULL;
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

/* Sets the command, and takes its words out of `words`. `typed` gets what was read as its name. */
static void take_command(struct invocation *invocation, char **words, char **typed)
{
    for (; *words && !invocation->command; words++) {
        if (is_flag(*words)) {
            const struct flag *flag = find_flag(invocation, *words);

            if (!flag)
                return;
            words += flag->value && !attached_value(*words) && words[1];
            continue;
        }
        AUTO_FREE char *group = *typed;

        *typed = group ? xasprintf("%s %s", group, *words) : xstrdup(*words);
        FOR_EACH_COMMAND (each)
            if (text_equal((*each)->name, *typed))
                invocation->command = *each;
        for (char **rest = words; *rest; rest++)
            rest[0] = rest[1];
        words--;
        if (group)
            return;
    }
}

static bool refuse_flag(const struct invocation *invocation, const char *word, struct error *error)
{
    /* What follows the name may be a secret. */
    AUTO_FREE char *name = xstrndup(word, word[1] == '-' ? strcspn(word, "=") : 2);
    struct nearest nearest = {.typed = name + strspn(name, "-")};
    const struct flag *flag;

    for (size_t i = 0; (flag = nth_flag(invocation, i)); i++)
        nearest_offer(&nearest, flag->name);
    error_usage(error, "unknown option %s", name);
    if (!nearest_match(&nearest))
        return error_hint(error, "--help lists the options");
    return error_hint(error, "did you mean --%s? --help lists the options", nearest.best);
}

/* getopt_long would take abbreviations, which a new flag can break, and quote secrets in errors. */
static bool read_words(struct invocation *invocation, char **words, struct error *error)
{
    bool flags_ended = false;

    invocation->arguments = words;
    for (char **at = words; *at; at++) {
        if (flags_ended || !is_flag(*at)) {
            words[invocation->argument_count++] = *at;
            continue;
        }
        if ((flags_ended = text_equal(*at, "--")))
            continue;

        const struct flag *flag = find_flag(invocation, *at);
        const char *value = attached_value(*at);

        if (!flag)
            return refuse_flag(invocation, *at, error);
        if (value && !flag->value)
            return error_usage(error, "--%s takes no value", flag->name);
        if (!value && flag->value && !(value = *++at))
            return error_usage(error, "--%s needs a value: %s", flag->name, flag->value);
        if (!json_object_get(invocation->given, flag->name))
            json_object_set_new(invocation->given, flag->name, json_array());
        if (json_array_append_new(json_object_get(invocation->given, flag->name),
                                  json_string(value ? value : "")) != 0)
            return error_usage(error, "--%s is not UTF-8 text", flag->name);
    }
    words[invocation->argument_count] = NULL;
    return true;
}

static void print_flags(const struct invocation *invocation)
{
    const struct flag *flag;

    puts("\nOptions:");
    for (size_t i = 0; (flag = nth_flag(invocation, i)); i++) {
        char letter[] = {'-', flag->letter, ',', '\0'};
        AUTO_FREE char *form = xasprintf("%s %s", flag->name, flag->value ? flag->value : "");

        printf("  %3s --%-24s %s", flag->letter ? letter : "", form, flag->help);
        if (flag->environment)
            printf(" [$%s]", flag->environment);
        putchar('\n');
    }
}

static bool in_group(const struct command *command, const char *group)
{
    return !group ||
           (text_starts_with(command->name, group) && command->name[strlen(group)] == ' ');
}

static void print_overview(const struct invocation *invocation, const char *group)
{
    const struct program *program = invocation->program;

    printf("%s\n\nUsage: %s COMMAND [OPTIONS]\n\nCommands:\n", program->summary, program->name);
    FOR_EACH_COMMAND (each)
        if ((*each)->summary && in_group(*each, group))
            printf("  %-20s %s\n", (*each)->name, (*each)->summary);
    print_flags(invocation);
    printf("\n\"%s COMMAND --help\" describes one command.\n", program->name);
}

static char *usage_line(const struct invocation *invocation)
{
    const struct command *command = invocation->command;

    return xasprintf("%s %s%s%s [OPTIONS]", invocation->program->name, command->name,
                     command->arguments ? " " : "", command->arguments ? command->arguments : "");
}

static void print_help(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    AUTO_FREE char *usage = usage_line(invocation);

    printf("%s\n\nUsage: %s\n", command->summary ? command->summary : "For internal use", usage);
    if (command->details)
        printf("\n%s\n", command->details);
    print_flags(invocation);
}

/* For a command line that names no command: help for a group or for all, or else an error. */
static int run_no_command(const struct invocation *invocation, const char *typed, bool wants_help)
{
    struct nearest nearest = {.typed = typed};
    bool is_group = !typed;
    struct error error;

    FOR_EACH_COMMAND (each)
        if (typed && (*each)->summary) {
            is_group |= in_group(*each, typed);
            nearest_offer(&nearest, (*each)->name);
        }
    if (is_group || text_equal(typed, "help")) {
        print_overview(invocation, is_group ? typed : NULL);
        return wants_help || !is_group ? 0 : 2;
    }
    error_usage(&error, "unknown command \"%s\"", typed);
    /* A larger distance is another word, not a typo: "resume" does not mean "resync". */
    if (nearest.distance <= 2)
        error_hint(&error, "did you mean \"%s\"? --help lists the commands", nearest.best);
    else
        error_hint(&error, "--help lists the commands");
    return error_report(&error);
}

static int run_command(struct invocation *invocation, char **words)
{
    const struct command *command = invocation->command;
    struct error error;

    if (!read_words(invocation, words, &error))
        return error_report(&error);
    if (invocation->argument_count < command->fewest_arguments ||
        invocation->argument_count > command->most_arguments) {
        AUTO_FREE char *usage = usage_line(invocation);

        error_usage(&error, "too %s arguments",
                    invocation->argument_count < command->fewest_arguments ? "few" : "many");
        error_hint(&error, "usage: %s", usage);
        return error_report(&error);
    }
    return command->run(invocation);
}

static void offer_commands(const char *group)
{
    AUTO_JSON json_t *offered = json_object();

    FOR_EACH_COMMAND (each) {
        if (!(*each)->summary || !in_group(*each, group))
            continue;

        const char *name = (*each)->name + (group ? strlen(group) + 1 : 0);
        size_t size = strcspn(name, " ");

        if (!name[size])
            printf("%s:%s\n", name, (*each)->summary);
        else if (!json_object_getn(offered, name, size))
            printf("%.*s\n", (int)size, name);
        json_object_setn_new(offered, name, size, json_true());
    }
}

/* The flag whose value is being typed, after `previous` or attached to `word`; or NULL. */
static const struct flag *flag_being_given(const struct invocation *invocation,
                                           const char *previous, const char *word)
{
    const struct flag *flag = NULL;

    if (is_flag(word) && strchr(word, '='))
        flag = find_flag(invocation, word);
    else if (previous && is_flag(previous) && !attached_value(previous))
        flag = find_flag(invocation, previous);
    return flag && flag->value ? flag : NULL;
}

static void complete(struct invocation *invocation, char **words, size_t count)
{
    const char *word = words[count - 1], *previous = count > 1 ? words[count - 2] : NULL;
    AUTO_FREE char *typed = NULL;
    struct error unfinished;

    words[count - 1] = NULL;
    take_command(invocation, words, &typed);
    read_words(invocation, words, &unfinished);

    const struct flag *flag = flag_being_given(invocation, previous, word);

    if (flag && (text_equal(flag->value, "FILE") || text_equal(flag->value, "PATH")))
        puts("/");
    else if (!flag && word[0] == '-')
        for (size_t i = 0; (flag = nth_flag(invocation, i)); i++)
            printf("--%s:%s\n", flag->name, flag->help);
    else if (!flag && !invocation->command)
        offer_commands(typed);
    else if (invocation->program->suggest)
        invocation->program->suggest(invocation, flag);
}

int program_run(const struct program *program, int argc, char **argv)
{
    AUTO_JSON json_t *given = json_object();
    AUTO_FREE char *typed = NULL;
    struct invocation invocation = {.program = program, .given = given};
    bool wants_help = false;

    if (argc > 2 && text_equal(argv[1], "--complete")) {
        complete(&invocation, argv + 2, (size_t)argc - 2);
        return 0;
    }
    for (int i = 1; i < argc && !text_equal(argv[i], "--"); i++) {
        wants_help |= text_equal(argv[i], "--help") || text_equal(argv[i], "-h");
        if (text_equal(argv[i], "--version")) {
            printf("%s %s\n", program->name, PACKAGE_VERSION);
            return 0;
        }
    }
    take_command(&invocation, argv + 1, &typed);
    FOR_EACH_COMMAND (each)
        if ((*each)->is_default && !typed && !wants_help)
            invocation.command = *each;
    if (!invocation.command)
        return run_no_command(&invocation, typed, wants_help);
    if (wants_help) {
        print_help(&invocation);
        return 0;
    }
    int status = run_command(&invocation, argv + 1);

    json_decref(invocation.settings);
    return status;
}

const char *flag_given(const struct invocation *invocation, const char *name)
{
    const json_t *values = json_object_get(invocation->given, name);

    return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

const char *flag_value(const struct invocation *invocation, const char *name)
{
    const char *value = flag_given(invocation, name);
    const struct flag *flag;

    if (!value)
        value = json_text(invocation->settings, name);
    for (size_t i = 0; !value && (flag = nth_flag(invocation, i)); i++)
        if (flag->environment && text_equal(flag->name, name)) {
            value = getenv(flag->environment);
            return value && *value ? value : NULL;
        }
    return value;
}

bool flag_integer(const struct invocation *invocation, const char *name, long lowest, long highest,
                  long *value, struct error *error)
{
    const char *text = flag_value(invocation, name);
    char *end;

    if (!text)
        return true;
    errno = 0;
    *value = strtol(text, &end, 10);
    if (errno || end == text || *end || *value < lowest || *value > highest)
        return error_usage(error, "--%s must be a whole number from %ld to %ld, not \"%s\"", name,
                           lowest, highest, text);
    return true;
}

bool flag_duration(const struct invocation *invocation, const char *name, double *value,
                   struct error *error)
{
    const char *text = flag_value(invocation, name);

    if (text && !duration_parse(text, value))
        return error_usage(error, "--%s: \"%s\" %s", name, text, duration_problem(text));
    return true;
}

bool flag_positive_duration(const struct invocation *invocation, const char *name, double *value,
                            struct error *error)
{
    return flag_duration(invocation, name, value, error) &&
           (!flag_value(invocation, name) || *value > 0 ||
            error_usage(error, "--%s must be above 0", name));
}

bool flag_switch(const struct invocation *invocation, const char *name, bool *on,
                 struct error *error)
{
    const char *value = flag_given(invocation, name) ? "true" : flag_value(invocation, name);

    *on = value && (strcasecmp(value, "true") == 0 || text_equal(value, "1"));
    return *on || !value || !*value || strcasecmp(value, "false") == 0 || text_equal(value, "0") ||
           error_usage(error, "--%s must be set to true or false", name);
}
