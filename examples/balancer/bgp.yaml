# Addresses that every Node announces to a router. It needs a MetalLB object that names FRR's image.
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata:
  name: routed
  namespace: metallb-system
spec:
  addresses:
    - 192.0.2.0/24
    - 2001:db8::/64
  autoAssign: false
---
apiVersion: metallb.io/v1beta1
kind: Community
metadata:
  name: usual
  namespace: metallb-system
spec:
  communities:
    - name: services
      value: 64512:100
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata:
  name: routed
  namespace: metallb-system
spec:
  ipAddressPools: [routed]
  communities: [services, "large:64512:1:2"]
  localPref: 150
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata:
  name: router
  namespace: metallb-system
spec:
  myASN: 64512
  peerASN: 64512
  peerAddress: 10.77.0.241
  passwordSecret:
    name: router
