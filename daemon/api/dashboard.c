/* The dashboard's files, which are compiled in. They hold no data, so they need no token. */
#include "api/routes.h"

#include "common/embed.h"
#include "common/text.h"

#include <string.h>

EMBED(dashboard_bundle, "web/dashboard.bundle");

static const struct {
    const char *extension, *media_type;
} media_types[] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

/* Trusted types with no policy make the browser refuse any string as markup. */
static const char POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

static const char *text_of(const char *name)
{
    struct bundled file;

    for (size_t i = 0; (file = bundle_file(dashboard_bundle, i)).name; i++)
        if (text_equal(file.name, name))
            return file.text;
    return NULL;
}

static const char *media_type_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(media_types); i++)
        if (text_equal(strrchr(name, '.'), media_types[i].extension))
            return media_types[i].media_type;
    return "text/plain; charset=utf-8";
}

static void handle_dashboard(struct call *call)
{
    const char *name = call->id ? call->id : "index.html", *text = text_of(name);
    struct error error;

    if (!text) {
        error_set(&error, ERROR_NOT_FOUND, "no_such_file", "the dashboard has no file %.200s",
                  name);
        call_fail(call, &error);
        return;
    }
    call_add_header(call, "Content-Security-Policy", POLICY);
    call_add_header(call, "Cross-Origin-Opener-Policy", "same-origin");
    call_add_header(call, "Referrer-Policy", "no-referrer");
    call_answer_text(call, HTTP_OK, media_type_of(name), text);
}

const struct route dashboard_routes[] = {
    {"GET", "/", "The dashboard", handle_dashboard, .role = ROLE_ANYONE, .for_browsers = true},
    {"GET", "/dashboard/{file}", "One of its files", handle_dashboard, .role = ROLE_ANYONE,
     .for_browsers = true},
    {0},
};
