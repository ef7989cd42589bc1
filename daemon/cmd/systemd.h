/* Tells systemd how the daemon is doing, as sd_notify(3) describes. */
#pragma once

/* `state` is such as "READY=1". It does nothing unless NOTIFY_SOCKET is set. */
void notify_systemd(const char *state);
