"""nginx as the load balancer, set up as docs/operations.md has it."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.harness.commands import eventually

NGINX = shutil.which("nginx", path=f"{os.defpath}:/usr/sbin:{os.environ['PATH']}")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(folder, sidecars):
    servers = " ".join(f"server {sidecar.url.removeprefix('http://')};" for sidecar in sidecars)
    paths = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
        http {{
            access_log off; {paths}
            upstream door {{ {servers} }}
            server {{
                listen 127.0.0.1:{port};
                proxy_request_buffering off;
                location / {{ proxy_pass http://door; proxy_http_version 1.1; proxy_next_upstream off; }}
            }}
        }}""")
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: listens(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
