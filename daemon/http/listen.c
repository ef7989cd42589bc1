#include "http/listen.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

static int refuse(int descriptor, const char *address, struct error *error)
{
    bool in_use = errno == EADDRINUSE;

    error_set(error, ERROR_BLOCKED, "cannot_listen", "cannot listen on %s: %m", address);
    if (in_use)
        error_hint(error, "stop the program that is using it, or choose another");
    else
        error_hint(error, "name an address of this machine, or a path in a folder that exists, "
                          "that this user may listen on");
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static bool clear_path(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat found;

    if (lstat(path, &found) != 0)
        return true;
    if (!S_ISSOCK(found.st_mode)) {
        error_set(error, ERROR_CONFLICT, "cannot_listen", "%s exists and is not a socket", path);
        return error_hint(error, "move it away, or name another path with --socket");
    }
    int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    bool stale = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                 errno == ECONNREFUSED;

    close(probe);
    if (stale) {
        unlink(path);
        return true;
    }
    error_set(error, ERROR_CONFLICT, "socket_in_use", "the socket %s is in use", path);
    return error_hint(error, "stop the daemon that listens there, or name another with --socket");
}

static bool prepare_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address->sun_path) {
        error_set(error, ERROR_INVALID, "cannot_listen",
                  "a socket's path must be 1 to %zu bytes long, and \"%s\" is not",
                  sizeof address->sun_path - 1, path);
        return error_hint(error, "name another with --socket");
    }
    memcpy(address->sun_path, path, strlen(path));
    return clear_path(address, error);
}

bool listen_unix_is_free(const char *path, struct error *error)
{
    struct sockaddr_un address;

    return prepare_address(path, &address, error);
}

int listen_unix(const char *path, struct error *error)
{
    struct sockaddr_un address;

    if (!prepare_address(path, &address, error))
        return -1;

    int descriptor = socket(AF_UNIX, SOCKET_TYPE, 0);

    /* Nobody can connect before listen(), so the mode is never too wide while it matters. */
    if (descriptor < 0 || bind(descriptor, (struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(path, 0660) != 0 || listen(descriptor, SOMAXCONN) != 0)
        return refuse(descriptor, path, error);
    return descriptor;
}

static struct addrinfo *resolve(const char *address, struct error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *colon = strrchr(address, ':');
    struct addrinfo *found = NULL;
    char *end = NULL;
    long port = colon ? strtol(colon + 1, &end, 10) : 0;

    if (port < 1 || port > 65535 || *end || colon == address) {
        error_set(error, ERROR_INVALID, "usage", "\"%s\" is not HOST:PORT", address);
        error_hint(error, "for example 127.0.0.1:8080, or [::]:8080");
        return NULL;
    }
    size_t bracket = address[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host = xstrndup(address + bracket, (size_t)(colon - address) - 2 * bracket);
    int problem = getaddrinfo(host, colon + 1, &hints, &found);

    if (problem) {
        error_set(error, ERROR_INVALID, "cannot_listen", "cannot listen on %s: %s", address,
                  gai_strerror(problem));
        error_hint(error, "name an address of this machine, such as 127.0.0.1:8080");
    }
    return problem ? NULL : found;
}

bool listen_check_tcp(const char *address, bool *loopback, struct error *error)
{
    struct addrinfo *found = resolve(address, error);

    if (!found)
        return false;

    const struct sockaddr_in *four = (const void *)found->ai_addr;
    const struct sockaddr_in6 *six = (const void *)found->ai_addr;

    *loopback = found->ai_family == AF_INET6
                    ? IN6_IS_ADDR_LOOPBACK(&six->sin6_addr)
                    : ntohl(four->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    freeaddrinfo(found);
    return true;
}

int listen_tcp(const char *address, struct error *error)
{
    struct addrinfo *found = resolve(address, error);
    int on = 1;

    if (!found)
        return -1;

    int descriptor = socket(found->ai_family, SOCKET_TYPE, 0);

    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(descriptor, found->ai_addr, found->ai_addrlen) != 0 ||
        listen(descriptor, SOMAXCONN) != 0)
        descriptor = refuse(descriptor, address, error);
    freeaddrinfo(found);
    return descriptor;
}
