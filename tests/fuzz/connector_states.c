/* The state that another engine hands to `syncd connector`. Input: that state. */
#include "tests/fuzz/fuzz.h"

#include "cmd/connector_states.h"

static const char lines[] =
    "{\"record\":{\"stream\":\"a\",\"data\":{\"id\":\"1\"}}}\n"
    "{\"source_state\":{\"state_type\":\"global\",\"data\":{\"cursor\":1}}}\n"
    "{\"source_state\":{\"stream\":\"a.view\",\"data\":{\"page\":1}}}\n"
    "{\"record\":{\"stream\":\"b\",\"data\":{\"id\":\"1\"}}}\n"
    "{\"record\":{\"stream\":\"b\",\"data\":{\"id\":\"1\"}}}\n";

void fuzz(char *input, size_t size)
{
    AUTO_JSON json_t *given = json_loadb(input, size, 0, NULL);
    AUTO_JSON json_t *catalog =
        json_pack("{s[{s{ss}} {s{ss}}]}", "streams", "stream", "name", "a", "stream", "name", "b");
    AUTO_BUFFER struct buffer out = {0};

    if (!given || !json_numbers_are_bounded(given, "digest"))
        return;

    struct connector_states *states = connector_states_new(catalog, given);

    connector_states_end_stream(states, "a", &out);
    connector_states_take_lines(states, lines, &out);
    connector_states_end_read(states, true, &out);

    AUTO_JSON json_t *unpacked = connector_states_unpacked(states);

    assert(json_int_or(json_object_get(unpacked, "global"), "cursor", 0) == 1);
    for (char *rest = out.data; *rest;)
        assert(slice_is_object(slice_of(next_line(&rest))));
    connector_states_free(states);
}
