# A web server on every Node that answers with its Node's name, behind one address of each family.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: localhost/busybox:1
          command: [sh, -c, 'echo "$NODE" >/tmp/index.html && exec httpd -f -p 80 -h /tmp']
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  ipFamilyPolicy: PreferDualStack
  externalTrafficPolicy: Local
  selector: {app: web}
  ports:
    - port: 80
