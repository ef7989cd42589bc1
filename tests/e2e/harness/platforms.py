"""Large platforms, made by copying one account's checkpoint rather than by loading each."""

import json

from .webhooks import post

NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"


def stored_states(destination):
    """The checkpoint by key. A state that is JSON in a string is parsed too."""
    states = {key: json.loads(state)
              for key, state in destination.query("SELECT key, state FROM @_checkpoints")}
    return {key: json.loads(state) if isinstance(state, str) else state
            for key, state in states.items()}


def copy_account(destination, model_id, count, name="Copy", **changes):
    """Stores `count` more accounts like this one, as 0.1.0 did, but no rows. Gives their ids."""
    [(state,)] = destination.query("SELECT state FROM @_checkpoints WHERE key = ?", f"@{model_id}")
    state = {**json.loads(json.loads(state)), **changes}
    state.pop("slot", None)
    destination.query(
        f"{NUMBERS} INSERT INTO @_checkpoints (pipeline_id, source_account_id, key, state) "
        "SELECT pipeline_id, source_account_id, ? || n, ? "
        "FROM @_checkpoints CROSS JOIN numbers WHERE key = ?",
        count - 1, f"@acct_{name}", json.dumps(json.dumps(state, separators=(",", ":"))),
        f"@{model_id}")
    for table, columns in ("_pipelines", "epoch, checkpoint_number"), ("_copies", "mode"):
        columns = f"stream, pipeline_id, source_account_id, {columns}"
        destination.query(
            f"{NUMBERS} INSERT INTO @{table} (account_id, {columns}) SELECT ? || n, {columns} "
            f"FROM @{table} CROSS JOIN numbers WHERE account_id = ?",
            count - 1, f"acct_{name}", model_id)
    return [f"acct_{name}{number}" for number in range(count)]


def announce_new_customer(daemon, shop):
    """Sends the webhook of a connected account's new customer, and gives its id."""
    customer = shop.add("customer")
    event = shop.in_version(shop.update("customer", customer, {"name": "Announced"}))
    assert post(daemon, {**event, "account": shop.id}).status == 200
    return customer
