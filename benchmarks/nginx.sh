#!/bin/sh
# One nginx process in the foreground. Usage: nginx.sh FOLDER PORT [UPSTREAM_PORT]
# It is the world, with a 300-byte answer to everything. With an upstream, it is a plain proxy.
answer='{"order_id":"1043","status":"delivered","customer":{"id":"c-88213","name":"Test Customer","zip":"19122"},"items":[{"item_id":"4602305039","name":"Kettle","price":39.5},{"item_id":"1151293680","name":"Teapot","price":19.5}],"total":59.0,"currency":"EUR","days_since_delivery":6,"refunds":0,"gift":true}'
if [ -n "$3" ]; then
    upstream="upstream world { server 127.0.0.1:$3; keepalive 512; keepalive_requests 100000000; }"
    routes='location / { proxy_pass http://world; proxy_http_version 1.1; proxy_set_header Connection ""; }'
else
    routes="location = /count { stub_status; } location = /download { root $1; } location / { return 200 '$answer'; }"
fi
cat >"$1/$2.conf" <<END
daemon off; master_process off; pid $2.pid;
events { worker_connections 1000; }
http {
    access_log off; client_max_body_size 0; keepalive_requests 100000000; default_type application/json;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    $upstream
    server { listen 127.0.0.1:$2; $routes }
}
END
PATH="$PATH:/usr/sbin" exec nginx -e stderr -p "$1" -c "$2.conf"
