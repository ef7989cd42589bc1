#include "aws/providers.h"

#include "aws/settings.h"
#include "common/file.h"
#include "common/json.h"
#include "common/outbound.h"
#include "common/text.h"
#include "common/url.h"

#include <string.h>

enum { ANSWER_LIMIT = 1 << 16, AGENT_SECONDS = 3, STS_SECONDS = 10 };

#define ECS_AGENT "http://169.254.170.2"
#define INSTANCE_METADATA "http://169.254.169.254"

struct question {
    const char *whom; /* for messages */
    const char *url;
    const char *method;              /* or NULL for a GET, or for a POST of `form` */
    const char *header;              /* optional */
    const char *form;                /* optional */
    const struct aws_signer *signer; /* optional */
    bool is_to_agent;                /* which is on this machine, so no proxy may see its keys */
    const char *hint;                /* for a refusal */
};

static size_t on_write(char *from, size_t size, size_t count, void *context)
{
    struct buffer *answer = context;

    buffer_add(answer, from, size * count);
    return answer->size > ANSWER_LIMIT ? 0 : size * count;
}

static bool judge(const struct question *question, long status, const char *answer,
                  struct error *error)
{
    if (status == 200)
        return true;

    AUTO_FREE char *code = aws_error_code(answer);
    bool may_pass = status >= 500 || status == 429 || text_equal(code, "Throttling") ||
                    text_equal(code, "IDPCommunicationError");

    error_set(error, may_pass ? ERROR_TRANSIENT : ERROR_BLOCKED,
              may_pass ? "aws_unavailable" : "aws_refused", "%s answered %ld%s%s", question->whom,
              status, *code ? " " : "", code);
    return !may_pass && error_hint(error, "%s", question->hint);
}

static bool ask(const json_t *settings, const struct question *question, struct buffer *answer,
                struct error *error)
{
    CURL *easy = must_allocate(curl_easy_init());
    struct curl_slist *headers =
        question->header ? must_allocate(curl_slist_append(NULL, question->header)) : NULL;
    const char *authorities = json_text(settings, "AWS_CA_BUNDLE");
    long status = 0;

    outbound_set_url(easy, question->url);
    if (question->is_to_agent)
        curl_easy_setopt(easy, CURLOPT_NOPROXY, "*");
    if (authorities)
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
    if (question->signer)
        headers = aws_sign_request(easy, question->signer, headers);
    if (question->form)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, question->form);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, question->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT,
                     (long)(question->is_to_agent ? AGENT_SECONDS : STS_SECONDS));
    buffer_truncate(answer, 0);

    CURLcode result = curl_easy_perform(easy);

    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    if (result != CURLE_OK)
        return error_set(error, ERROR_TRANSIENT, "aws_unreachable", "cannot reach %s: %s",
                         question->whom, curl_easy_strerror(result));
    return judge(question, status, buffer_text(answer), error);
}

static bool ask_for_key(const json_t *settings, const struct question *question,
                        struct aws_key *key, struct error *error)
{
    AUTO_BUFFER struct buffer answer = {0};

    return ask(settings, question, &answer, error) &&
           (aws_key_parse(buffer_text(&answer), key) ||
            error_set(error, ERROR_TRANSIENT, "aws_unavailable", "%s answered with no access key",
                      question->whom));
}

static void add_field(struct buffer *form, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(form, "&%s=", name);
    aws_add_encoded(form, value, "");
}

/* `form` has the action and its proof. */
static bool ask_sts(const json_t *settings, const struct aws_role *role, struct buffer *form,
                    const struct aws_signer *signer, struct aws_key *key, struct error *error)
{
    const char *endpoint =
        json_text(settings, "AWS_ENDPOINT_URL_STS") ?: json_text(settings, "AWS_ENDPOINT_URL");
    AUTO_FREE char *url =
        endpoint ? xstrdup(endpoint)
                 : xasprintf("https://sts.%s.%s/", role->region, aws_domain(role->region));

    add_field(form, "Version", "2011-06-15");
    add_field(form, "RoleArn", role->arn);
    add_field(form, "RoleSessionName", json_text_or(settings, "AWS_ROLE_SESSION_NAME", "syncd"));
    add_field(form, "ExternalId", role->external_id);

    struct question question = {
        .whom = "AWS STS",
        .url = url,
        .form = form->data,
        .signer = signer,
        .hint = "check syncd's own credentials, the role's trust policy, and any external id",
    };

    return ask_for_key(settings, &question, key, error) ||
           error_prefix(error, "cannot assume the role %.200s", role->arn);
}

bool aws_assume_role(const json_t *settings, const struct aws_key *own, const struct aws_role *role,
                     struct aws_key *key, struct error *error)
{
    struct aws_signer signer = aws_key_signer(own, role->region, "sts");
    AUTO_BUFFER struct buffer form = {0};

    buffer_add_text(&form, "Action=AssumeRole");
    return ask_sts(settings, role, &form, &signer, key, error);
}

/* The platform replaces such a file before its token expires, so it is read each time. */
static char *read_token(const json_t *settings, const char *variable, struct error *error)
{
    AUTO_FREE char *text = file_read_text(json_text(settings, variable), error);

    if (text)
        return xstrdup(text_trim(text));
    error->kind = ERROR_BLOCKED;
    error_prefix(error, "%s", variable);
    return NULL;
}

static bool from_web_identity(const json_t *settings, const char *region, struct aws_key *key,
                              struct error *error)
{
    struct aws_role role = {.arn = json_text(settings, "AWS_ROLE_ARN"), .region = region};
    AUTO_FREE char *token = read_token(settings, "AWS_WEB_IDENTITY_TOKEN_FILE", error);
    AUTO_BUFFER struct buffer form = {0};

    buffer_add_text(&form, "Action=AssumeRoleWithWebIdentity");
    add_field(&form, "WebIdentityToken", token);
    return token && ask_sts(settings, &role, &form, NULL, key, error);
}

/* Keys cross plain HTTP only from this machine, or from the addresses of AWS's own agents. */
static bool is_agent(const char *url)
{
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST);

    return text_starts_with(url, "https://") || url_is_loopback(url) ||
           text_equal(host, "169.254.170.2") || text_equal(host, "169.254.170.23") ||
           text_equal(host, "[fd00:ec2::23]");
}

static bool from_container(const json_t *settings, struct aws_key *key, struct error *error)
{
    static const char token_file[] = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
    const char *path = json_text(settings, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    AUTO_FREE char *url = path ? xasprintf(ECS_AGENT "%s", path)
                               : xstrdup(json_text(settings, "AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    bool has_file = json_text(settings, token_file);
    AUTO_FREE char *token = has_file
                                ? read_token(settings, token_file, error)
                                : xstrdup(json_text(settings, "AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    AUTO_FREE char *header = token ? xasprintf("Authorization: %s", token) : NULL;
    struct question question = {.whom = "the container's credential agent",
                                .url = url,
                                .header = header,
                                .is_to_agent = true,
                                .hint = "give the task or the pod an IAM role"};

    if (has_file && !token)
        return false;
    if (token && !aws_fits_header(token))
        return error_set(error, ERROR_BLOCKED, "no_credentials",
                         "the container's authorization token is not one line of text");
    if (!is_agent(url))
        return error_set(error, ERROR_BLOCKED, "no_credentials",
                         "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or a local agent");
    return ask_for_key(settings, &question, key, error);
}

/* Version 2 of the service: a session's token, then the role's name, then its key. */
static bool from_instance(const json_t *settings, struct aws_key *key, struct error *error)
{
    const char *base =
        json_text_or(settings, "AWS_EC2_METADATA_SERVICE_ENDPOINT", INSTANCE_METADATA);
    int size = (int)strlen(base) - (base[strlen(base) - 1] == '/');
    AUTO_FREE char *token_url = xasprintf("%.*s/latest/api/token", size, base);
    AUTO_BUFFER struct buffer url = {0};
    AUTO_BUFFER struct buffer answer = {0};
    struct question question = {.whom = "EC2's metadata service",
                                .url = token_url,
                                .method = "PUT",
                                .header = "X-aws-ec2-metadata-token-ttl-seconds: 60",
                                .is_to_agent = true,
                                .hint = "give the instance an IAM role"};

    if (!ask(settings, &question, &answer, error))
        return false;
    if (!aws_fits_header(buffer_text(&answer)))
        return error_set(error, ERROR_TRANSIENT, "aws_unavailable", "%s answered with no token",
                         question.whom);

    AUTO_FREE char *header = xasprintf("X-aws-ec2-metadata-token: %s", answer.data);

    buffer_printf(&url, "%.*s/latest/meta-data/iam/security-credentials/", size, base);
    question.url = url.data;
    question.method = NULL;
    question.header = header;
    if (!ask(settings, &question, &answer, error))
        return false;
    aws_add_encoded(&url, answer.size ? text_trim(answer.data) : "", "+=,@");
    question.url = url.data;
    return ask_for_key(settings, &question, key, error);
}

bool aws_fetch_own_key(const json_t *settings, const char *region, struct aws_key *key,
                       struct error *error)
{
    const char *id = json_text(settings, "AWS_ACCESS_KEY_ID");
    const char *secret = json_text(settings, "AWS_SECRET_ACCESS_KEY");

    if (id && secret) {
        *key = (struct aws_key){xstrdup(id), xstrdup(secret),
                                xstrdup(json_text(settings, "AWS_SESSION_TOKEN")), 0};
        return aws_check_key(settings, error);
    }
    /* Going on to the machine's role would log in as someone whom the user did not mean. */
    if (id || secret)
        return error_set(error, ERROR_BLOCKED, "no_credentials", "%s is not set",
                         id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    if (json_text(settings, "AWS_WEB_IDENTITY_TOKEN_FILE") && json_text(settings, "AWS_ROLE_ARN"))
        return from_web_identity(settings, region, key, error);
    if (json_text(settings, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
        json_text(settings, "AWS_CONTAINER_CREDENTIALS_FULL_URI"))
        return from_container(settings, key, error);
    if (strcasecmp(json_text_or(settings, "AWS_EC2_METADATA_DISABLED", ""), "true") == 0)
        error_set(error, ERROR_BLOCKED, "no_credentials", "syncd has no AWS credentials");
    else if (from_instance(settings, key, error))
        return true;
    else
        error_prefix(error, "syncd has no AWS credentials");
    return error_hint(error, "run it with an IAM role, or set AWS_ACCESS_KEY_ID and "
                             "AWS_SECRET_ACCESS_KEY in its environment");
}
