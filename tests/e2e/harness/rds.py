"""A real Postgres whose one user logs in only with a token of RDS IAM."""

from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psycopg2

from fakes.aws_identity import REGION, TokenChecker

from .destinations import PostgresServer
from .servers import OwnPostgres

USER = "iam/user ü+1"


class Rds:
    def __init__(self):
        self.checker, self._own = TokenChecker(), OwnPostgres()
        self.server = PostgresServer(self._own.url, self._own.ca)
        self.port = urlsplit(self._own.url).port
        self.checker.database_server = f"127.0.0.1:{self.port}"
        with closing(psycopg2.connect(self._own.url)) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(f'CREATE ROLE "{USER}" LOGIN SUPERUSER; SHOW hba_file')
            rules = Path(cursor.fetchone()[0])
            rules.write_text(f'host all "{USER}" 127.0.0.1/32 ldap ldapserver=127.0.0.1 '
                             f'ldapport={self.checker.port} ldapprefix=""\n{rules.read_text()}')
            cursor.execute("SELECT pg_reload_conf()")

    def settings(self, **login):
        """The keys of a Postgres config."""
        return {"ssl_ca_pem": Path(self.server.ca).read_text(),
                "aws": {"host": "127.0.0.1", "port": self.port, "database": "postgres",
                        "user": USER, "region": REGION, **login}}

    def close(self):
        self._own.close()
        self.checker.close()
