apiVersion: v2
name: boatswain
description: Keeps a cluster's hosts, machines, version, operators and load-balancer addresses as declared
version: 0.1.0
appVersion: 0.1.0
