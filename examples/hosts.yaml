# Two hosts. Store their key first:
#   kubectl -n boatswain-system create secret generic workers --from-file=ssh-privatekey=KEY_FILE
apiVersion: boatswain.dev/v1alpha1
kind: Host
metadata:
  name: web-1
spec:
  address: 192.0.2.11
  user: core
  keySecret: {name: workers}
  profile: workers
---
apiVersion: boatswain.dev/v1alpha1
kind: Host
metadata:
  name: web-2
spec:
  address: web-2.internal.example
  port: 2222
  user: root
  keySecret: {name: workers}
  profile: workers
  # From `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` on the machine. Without it, the first key seen is pinned.
  hostKey: SHA256:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
  bastion:
    address: bastion.example
    user: jump
