apiVersion: v2
name: inquest
description: From a crash report to the bug, an input that triggers it, the faulty line and the commit
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
