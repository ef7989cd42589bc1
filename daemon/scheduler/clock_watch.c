#include "scheduler/clock_watch.h"

#include "common/clock.h"
#include "common/health.h"
#include "common/log.h"

double clock_watch_look(struct clock_watch *watch, double asked_at, double store_now)
{
    struct clock_watch now = {store_now - clock_since_boot(), store_now - asked_at};
    double forward = now.least_lead - watch->most_lead, back = watch->least_lead - now.most_lead;
    struct error jump;

    *watch = now;
    if (fmax(forward, back) <= LEAST_CLOCK_JUMP)
        return 0;
    error_set(&jump, ERROR_TRANSIENT, "clock_jumped", "the store's clock jumped %s by %s",
              back > 0 ? "back" : "forward", duration_format(fmax(forward, back)).text);
    error_hint(&jump, "check the time: while it is over 5 minutes off, webhooks are refused and "
                      "changes come by polling");
    log_error(LOG_WARN, NULL, NULL, &jump);
    health_note(&jump, false);
    return back > 0 ? -back : forward;
}
