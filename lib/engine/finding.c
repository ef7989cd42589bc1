#include "engine/finding.h"

#include "common/buffer.h"

void finding_send(const struct sink *sink, struct finding finding, const char *format, ...)
{
    static const char *const names[] = {
        [FINDING_OK] = "ok",           [FINDING_NOTE] = "note",       [FINDING_UNTRIED] = "untried",
        [FINDING_WARNING] = "warning", [FINDING_PROBLEM] = "problem",
    };
    FORMAT_ARGUMENTS(message, format);

    sink->send(sink->context, "finding",
               json_pack("{ss ss ss ss* so*}", "check", finding.check, "status",
                         names[finding.status], "message", buffer_text(&message), "advice",
                         finding.advice, "details", finding.details));
}
