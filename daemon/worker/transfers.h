/* Performs libcurl transfers on an event loop, over connections that it keeps for later ones. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>

struct transfers;

/* Called from the loop. The transfer has been removed, and is the caller's again. */
typedef void transfer_done(void *owner, CURLcode result);

struct transfers *transfers_new(struct event_base *loop, long most_kept, transfer_done *done);
/* No transfer may be under way. */
void transfers_free(struct transfers *transfers);

void transfers_add(struct transfers *transfers, CURL *easy, void *owner);
/* Ends a transfer with no call of `done`. */
void transfers_remove(struct transfers *transfers, CURL *easy);
