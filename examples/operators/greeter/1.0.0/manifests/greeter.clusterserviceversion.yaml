apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter.v1.0.0
  annotations:
    description: Checks, labels and converts greetings
spec:
  displayName: Greeter
  version: 1.0.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: greetings.greeter.example, version: v1alpha1, kind: Greeting}
      - {name: greetings.greeter.example, version: v1, kind: Greeting}
  apiservicedefinitions:
    owned:
      - {name: builds, group: about.greeter.example, version: v1, kind: Build, deploymentName: greeter, containerPort: 9443}
  webhookdefinitions:
    - type: ValidatingAdmissionWebhook
      generateName: validate.greeter.example
      webhookPath: /validate
      deploymentName: greeter
      containerPort: 9443
      admissionReviewVersions: [v1]
      sideEffects: None
      rules:
        - {apiGroups: [greeter.example], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
    - type: MutatingAdmissionWebhook
      generateName: mutate.greeter.example
      webhookPath: /mutate
      deploymentName: greeter
      containerPort: 9443
      admissionReviewVersions: [v1]
      sideEffects: None
      rules:
        - {apiGroups: [greeter.example], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
    - type: ConversionWebhook
      generateName: convert.greeter.example
      webhookPath: /convert
      deploymentName: greeter
      containerPort: 9443
      admissionReviewVersions: [v1]
      sideEffects: None
      conversionCRDs: [greetings.greeter.example]
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: greeter
          rules:
            - {apiGroups: [greeter.example], resources: [greetings], verbs: [get, list, watch]}
      deployments:
        - name: greeter
          spec:
            selector:
              matchLabels: {app: greeter-operator}
            template:
              metadata:
                labels: {app: greeter-operator}
              spec:
                serviceAccountName: greeter
                containers:
                  - name: operator
                    image: registry.example/greeter-operator:1.0.0
                    command: [/usr/bin/boatswain, sandbox, greeter, 1.0.0]
                    readinessProbe:
                      tcpSocket: {port: 9443}
                      periodSeconds: 1
