/* The workflows' tables, and the diagrams that the manual draws from them. */
#include "tests/unit/unit.h"

#include "common/buffer.h"
#include "common/embed.h"
#include "workflows/job_kind.h"
#include "workflows/notification.h"

#include <stdio.h>
#include <string.h>

EMBED(workflow_manual, "docs/development/state-machines.md");

/* The states that some transition leads to, from any of `from`. */
static unsigned successors(const struct workflow *workflow, unsigned from)
{
    unsigned to = 0;

    for (size_t i = 0; i < workflow->transition_count; i++)
        to |= workflow->transitions[i].from & from ? IN(workflow->transitions[i].to) : 0;
    return to;
}

static unsigned reachable(const struct workflow *workflow, unsigned from)
{
    unsigned more = from | successors(workflow, from);

    return more == from ? from : reachable(workflow, more);
}

static void every_state_is_reached_and_leads_to_an_end(void **state)
{
    const struct workflow *workflow = *state;
    unsigned all = reachable(workflow, IN(0)), ends = 0;

    for (size_t i = 0; i < workflow->transition_count; i++)
        assert_int_equal(workflow->transitions[i].from & ~all, 0);
    for (unsigned each = 0; workflow->state_names[each]; each++)
        ends |= successors(workflow, IN(each)) ? 0 : IN(each);
    for (unsigned each = 0; workflow->state_names[each]; each++)
        assert_true(!(all & IN(each)) || reachable(workflow, IN(each)) & ends);
}

static void no_row_is_hidden_by_another(void **state)
{
    const struct workflow *workflow = *state;

    for (const struct transition *row = workflow->transitions;
         row < workflow->transitions + workflow->transition_count; row++)
        for (unsigned from = 0; workflow->state_names[from]; from++)
            if (row->from & IN(from))
                assert_ptr_equal(workflow_find(workflow, from, row->on), row);
}

static void every_phase_and_job_state_is_in_a_table(void **state)
{
    (void)state;
    assert_int_equal(reachable(&pipeline_workflow, IN(0)), IN(PHASE_COUNT) - 1);
    assert_int_equal(reachable(&run_workflow, IN(0)) | reachable(&relist_workflow, IN(0)) |
                         reachable(&schedule_workflow, IN(0)),
                     IN(JOB_CANCELED + 1) - 1);
    assert_int_equal(reachable(&notification_workflow, IN(0)), IN(NOTIFICATION_FAILED + 1) - 1);
}

static void draw_arrow(struct buffer *diagram, const struct workflow *workflow, unsigned from,
                       unsigned to)
{
    AUTO_BUFFER struct buffer label = {0};

    for (size_t i = 0; i < workflow->transition_count; i++)
        if (workflow->transitions[i].from & IN(from) && workflow->transitions[i].to == to)
            buffer_printf(&label, "%s%s", label.size ? ", " : "",
                          workflow->event_names[workflow->transitions[i].on]);
    if (label.size)
        buffer_printf(diagram, "    %s --> %s: %s\n", workflow->state_names[from],
                      workflow->state_names[to], label.data);
}

static void assert_manual_has(const char *text)
{
    if (strstr(workflow_manual, text))
        return;
    /* cmocka would cut a long message short. */
    fprintf(stderr, "%s\n", text);
    fail_msg("docs/development/state-machines.md must show the text above");
}

static void the_manual_shows_the_table(void **state)
{
    const struct workflow *workflow = *state;
    AUTO_BUFFER struct buffer diagram = {0};

    buffer_add_text(&diagram, "stateDiagram-v2\n");
    for (unsigned from = 0; workflow->state_names[from]; from++)
        for (unsigned to = 0; workflow->state_names[to]; to++)
            draw_arrow(&diagram, workflow, from, to);
    buffer_add_text(&diagram, "```\n");
    assert_manual_has(diagram.data);
}

static void the_manual_shows_each_job_kind_with_its_phases(void **state)
{
    (void)state;
    for (const struct job_kind *const *kind = job_kinds; *kind; kind++) {
        AUTO_BUFFER struct buffer row = {0};
        const char *separator = " |";

        buffer_printf(&row, "| `%s`", (*kind)->name);
        for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
            if ((*kind)->phases & IN(phase)) {
                buffer_printf(&row, "%s `%s`", separator, phase_names[phase]);
                separator = ",";
            }
        buffer_add_text(&row, " |");
        assert_manual_has(row.data);
    }
}

/* clang-format off */
#define OF_EACH_WORKFLOW(test) \
    {#test " (pipeline)", test, NULL, NULL, (void *)&pipeline_workflow}, \
    {#test " (run)", test, NULL, NULL, (void *)&run_workflow}, \
    {#test " (relist)", test, NULL, NULL, (void *)&relist_workflow}, \
    {#test " (schedule)", test, NULL, NULL, (void *)&schedule_workflow}, \
    {#test " (notification)", test, NULL, NULL, (void *)&notification_workflow}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        OF_EACH_WORKFLOW(every_state_is_reached_and_leads_to_an_end),
        OF_EACH_WORKFLOW(no_row_is_hidden_by_another),
        OF_EACH_WORKFLOW(the_manual_shows_the_table),
        cmocka_unit_test(every_phase_and_job_state_is_in_a_table),
        cmocka_unit_test(the_manual_shows_each_job_kind_with_its_phases),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
