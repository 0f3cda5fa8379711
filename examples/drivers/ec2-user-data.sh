#!/usr/bin/env bash
# User data for the launch template of a group with `driver: aws`. UNTRIED on EC2 itself.
#
# The image has cloud-init, curl, nftables, Docker and /usr/local/bin/berth, and no agent has ever run
# in it. The agent asks no metadata address, so it is told here what it needs to know. The server
# counts it as one of the group's machines only if the Auto Scaling group has an instance of this id.
set -euo pipefail

# Or several, with commas and no spaces between them.
server=10.0.0.2:7400
cluster=default
# From `berth token create --group GROUP`. It admits only the group's present members, once each.
token=berth1.REPLACE.THIS.TOKEN

install -D --mode 600 /dev/stdin /etc/berth/join-token <<<"$token"

# AWS signs this document, which shows the server that the host is the instance that it claims to be.
metadata=http://169.254.169.254/latest
session=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$metadata/api/token")
for part in document signature; do
  curl -fsS -H "X-aws-ec2-metadata-token: $session" "$metadata/dynamic/instance-identity/$part" |
    install --mode 600 /dev/stdin "/etc/berth/identity-$part"
done

instance_id=$(cloud-init query v1.instance_id)
zone=$(cloud-init query v1.availability_zone)
instance_type=$(cloud-init query ds.meta_data.instance_type)

cat >/etc/systemd/system/berth-agent.service <<EOF
[Unit]
Description=Berth agent
Wants=docker.service
After=docker.service network-online.target

[Service]
Environment=BERTH_SERVER=$server BERTH_CLUSTER=$cluster
Environment=BERTH_INSTANCE_ID=$instance_id BERTH_ZONE=$zone BERTH_INSTANCE_TYPE=$instance_type
ExecStart=/usr/local/bin/berth agent --join-token-file /etc/berth/join-token \\
  --identity-document /etc/berth/identity-document --identity-signature /etc/berth/identity-signature
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
EOF

systemctl daemon-reload
systemctl enable --now --no-block berth-agent
