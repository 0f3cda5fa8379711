apiVersion: v2
name: berth
description: A self-hosted cluster control plane with the model and the protocols of Amazon ECS
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
