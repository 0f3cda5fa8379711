#!/bin/sh
# Makes the Secrets that the server mounts. The keys and the CA are made once and never replaced,
# since the store and the hosts depend on them. The certificate is issued again at each run.
#
# The arguments are the certificate's --host flags. $KEYS_SECRET, $CA_SECRET and $TLS_SECRET name the
# Secrets, and are empty for those that the operator provides.
set -eu
account=${ACCOUNT_FOLDER:-/var/run/secrets/kubernetes.io/serviceaccount}
secrets=${API_SERVER:-https://kubernetes.default.svc}/api/v1/namespaces/$NAMESPACE/secrets
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
printf 'Authorization: Bearer %s\nContent-Type: application/json\n' "$(cat "$account/token")" >headers

# request METHOD URL [CURL_OPTION]...: saves the answer in `reply`, and its status in $status.
request() {
  method=$1 url=$2
  shift 2
  status=$(curl --silent --show-error --max-time 60 --noproxy '*' --cacert "$account/ca.crt" --header @headers \
    --request "$method" --output reply --write-out '%{http_code}' "$@" "$url")
  case $status in
    200 | 201 | 409) ;;
    *) echo "$method $url: $(cat reply)" >&2 && exit 1 ;;
  esac
}

# create NAME TYPE KEY=FILE...: leaves a Secret that exists as it is, with a $status of 409.
create() {
  name=$1 type=$2 data=
  shift 2
  for entry; do data="$data${data:+,}\"${entry%=*}\":\"$(base64 -w0 "keys/${entry#*=}")\""; done
  printf '{"metadata":{"name":"%s","labels":%s},"type":"%s","data":{%s}}' \
    "$name" "$LABELS" "$type" "$data" >secret
  request POST "$secrets" --data-binary @secret
}

# field KEY: prints a value of the Secret in `reply`.
field() { sed -n "s|.*\"$1\": *\"\([^\"]*\)\".*|\1|p" reply | base64 -d; }

berth init --data-dir . "$@" >/dev/null
if [ -n "$KEYS_SECRET" ]; then
  create "$KEYS_SECRET" Opaque master.key=master.key admin.credentials=admin.credentials
fi
[ -n "$TLS_SECRET" ] || exit 0

create "$CA_SECRET" kubernetes.io/tls tls.crt=ca.crt tls.key=ca.key
request GET "$secrets/$CA_SECRET"
field tls.crt >keys/ca.crt
field tls.key >keys/ca.key
berth init --data-dir . --renew "$@" >/dev/null
create "$TLS_SECRET" kubernetes.io/tls tls.crt=server.crt tls.key=server.key ca.crt=ca.crt
[ "$status" != 409 ] || request PUT "$secrets/$TLS_SECRET" --data-binary @secret
