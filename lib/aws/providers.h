/* Where access keys come from. These block for a few seconds at most, and cache nothing. */
#pragma once

#include "aws/key.h"
#include "common/error.h"

struct aws_role {
    const char *arn;         /* NULL for the process's own identity */
    const char *external_id; /* or NULL */
    const char *region;      /* whose STS is asked */
};

/*
 * The process's own key, in the order of AWS's SDKs: from the environment, a web identity token
 * (EKS), the container's agent (ECS, EKS), or the instance's metadata service (EC2).
 */
bool aws_fetch_own_key(const json_t *settings, const char *region, struct aws_key *key,
                       struct error *error) MUST_CHECK;
bool aws_assume_role(const json_t *settings, const struct aws_key *own, const struct aws_role *role,
                     struct aws_key *key, struct error *error) MUST_CHECK;
