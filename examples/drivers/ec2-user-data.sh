#!/usr/bin/env bash
# User data for the launch template of a group with `driver: aws`. UNTRIED on EC2 itself.
#
# The image is Ubuntu, Debian or Amazon Linux 2023 with Docker, curl and nftables, and no agent has
# ever run in it. The agent asks no metadata address, so it is told here what it needs to know. The server
# counts it as one of the group's machines only if the Auto Scaling group has an instance of this id.
set -euo pipefail

# Or several, with commas and no spaces between them.
server=10.0.0.2:7400
cluster=default
# From `berth token create --group GROUP`. It admits only the group's present members, once each.
token=berth1.REPLACE.THIS.TOKEN
# Where you have put the archive from scripts/package, and what `sha256sum` prints for it.
archive=https://files.example.com/berth-0.1.0-linux-x86_64.tar.gz
sha256=REPLACE_THIS_DIGEST

download=$(mktemp)
curl -fsS --retry 5 --output "$download" "$archive"
sha256sum --check --quiet <<<"$sha256  $download"
tar -xf "$download" -C /usr/local

# AWS signs this document, which shows the server that the host is the instance that it claims to be.
metadata=http://169.254.169.254/latest
session=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata/api/token")
for part in document signature; do
  curl -fsS -H "X-aws-ec2-metadata-token: $session" "$metadata/dynamic/instance-identity/$part" |
    install -D --mode 600 /dev/stdin "/etc/berth/identity-$part"
done

instance_id=$(cloud-init query v1.instance_id)
zone=$(cloud-init query v1.availability_zone)
instance_type=$(cloud-init query ds.meta_data.instance_type)

BERTH_JOIN_TOKEN=$token /usr/local/bin/berth agent install --server "$server" --cluster "$cluster" \
  --host-id "$instance_id" --zone "$zone" --instance-type "$instance_type" \
  --identity-document /etc/berth/identity-document --identity-signature /etc/berth/identity-signature
