"""A Supabase project: real Postgres and pg_cron, with stand-ins for PostgREST, pg_net and Vault.

The stand-ins are written from Supabase's and PostgREST's documentation.
"""

import json
import re
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import psycopg2

from harness.servers import OwnPostgres

SERVICE_KEY = "service-role-key"
PLATFORM = """
CREATE EXTENSION pg_cron;
CREATE ROLE anon; CREATE ROLE authenticated; CREATE ROLE service_role BYPASSRLS;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON FUNCTIONS
    TO anon, authenticated, service_role;
CREATE SCHEMA vault; CREATE TABLE vault.decrypted_secrets (name text, decrypted_secret text);
CREATE SCHEMA net; CREATE TABLE net.queue (id bigserial, url text, headers jsonb, body jsonb);
CREATE FUNCTION net.http_post(url text, body jsonb DEFAULT '{}', params jsonb DEFAULT '{}',
                              headers jsonb DEFAULT '{}', timeout_milliseconds int DEFAULT 5000)
RETURNS bigint LANGUAGE sql
AS 'INSERT INTO net.queue (url, headers, body) VALUES (url, headers, body) RETURNING id';
"""


class Project(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Rpc)
        self.url, self.postgres = f"http://127.0.0.1:{self.server_port}", OwnPostgres()
        self.query("ALTER SYSTEM SET shared_preload_libraries = pg_cron")
        self.postgres.crash_and_restart()
        self.query("ALTER SYSTEM SET cron.use_background_workers = on")
        self.postgres.crash_and_restart()
        self.query(PLATFORM)
        Thread(target=self.serve_forever, daemon=True).start()

    def query(self, sql, values=None, role=None):
        with closing(psycopg2.connect(self.postgres.url)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            if role:
                cursor.execute(f"SET ROLE {role}")
            cursor.execute(sql, values)
            return cursor.fetchall() if cursor.description else []

    def close(self):
        self.shutdown()
        self.server_close()
        self.postgres.close()


class Rpc(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        values = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = re.fullmatch(r"/rest/v1/rpc/(\w+)", self.path)[1]
        has_key = (self.headers["apikey"], self.headers["Authorization"]) == (
            SERVICE_KEY, f"Bearer {SERVICE_KEY}")
        arguments = ", ".join(f"{key} => %({key})s" for key in values)
        try:
            [(text,)] = self.server.query(f"SELECT to_json(public.{name}({arguments}))::text",
                                          values, "service_role" if has_key else "anon")
            status, text = (204, "") if text == '""' else (200, text or "null")
        except psycopg2.Error as error:
            status, text = 400, json.dumps({"code": error.pgcode, "message": error.pgerror})
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())
