# A profile with every kind of setting. `boatswain kit build` prints a `kit` with real URLs and digests.
apiVersion: boatswain.dev/v1alpha1
kind: HostProfile
metadata:
  name: workers
spec:
  kit:
    artifacts:
      - component: kubelet
        os: linux
        arch: amd64
        url: oci://registry.example/node-kit
        sha256: "1111111111111111111111111111111111111111111111111111111111111111"
      - component: containerd
        os: linux
        arch: amd64
        url: oci://registry.example/node-kit
        sha256: "2222222222222222222222222222222222222222222222222222222222222222"
      - component: runc
        os: linux
        arch: amd64
        url: oci://registry.example/node-kit
        sha256: "3333333333333333333333333333333333333333333333333333333333333333"
      - component: cni-plugins
        os: linux
        arch: amd64
        url: oci://registry.example/node-kit
        sha256: "4444444444444444444444444444444444444444444444444444444444444444"
  kubelet:
    maxPods: 200
  containerd:
    plugins:
      io.containerd.grpc.v1.cri:
        sandbox_image: registry.example/pause:3.10
  files:
    - path: /etc/sysctl.d/91-inotify.conf
      mode: 0644
      content: |
        fs.inotify.max_user_instances = 1024
  images:
    - registry.example/pause:3.10
  mirrors:
    - registry: docker.io
      endpoints: [https://mirror.example]
  proxy:
    httpsProxy: http://proxy.example:3128
    noProxy: [.example, 10.0.0.0/8]
  labels:
    node-role.kubernetes.io/worker: ""
  taints:
    - {key: dedicated, value: web, effect: NoSchedule}
