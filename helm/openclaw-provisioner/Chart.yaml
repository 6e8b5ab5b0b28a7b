apiVersion: v2
name: openclaw-provisioner
description: Gives each paying customer a private OpenClaw agent and keeps it true to their subscription.
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
