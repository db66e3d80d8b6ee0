"""Prints the configuration of a NATS server that accepts only JWT logins, and writes user.creds."""

import base64
import json
import os
from pathlib import Path

import nkeys


def key(kind):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind))


def jwt(subject, issuer, **claims):
    def encode(content):
        return base64.urlsafe_b64encode(content).rstrip(b"=")

    body = {
        "sub": subject.public_key.decode(),
        "iss": issuer.public_key.decode(),
        "nats": {"version": 2, **claims},
    }
    parts = [{"typ": "JWT", "alg": "ed25519-nkey"}, body]
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encode(issuer.sign(signed))).decode()


operator, user = key(nkeys.PREFIX_BYTE_OPERATOR), key(nkeys.PREFIX_BYTE_USER)
system, account = key(nkeys.PREFIX_BYTE_ACCOUNT), key(nkeys.PREFIX_BYTE_ACCOUNT)
unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
storage = dict.fromkeys(["conn", "mem_storage", "disk_storage", "streams", "consumer"], -1)
accounts = {
    system.public_key.decode(): jwt(system, operator, type="account"),
    account.public_key.decode(): jwt(account, operator, type="account", limits=unlimited | storage),
}
print(f"operator: {jwt(operator, operator, type='operator')}")
print(f"system_account: {system.public_key.decode()}")
print(f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}")
Path("user.creds").write_text(
    f"-----BEGIN NATS USER JWT-----\n{jwt(user, account, type='user', **unlimited)}\n"
    "------END NATS USER JWT------\n"
    f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
)
