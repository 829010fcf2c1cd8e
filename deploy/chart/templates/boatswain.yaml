{{- /* Joins the chosen components' parts. A role that several bring gets all their rules. */}}
{{- $image := required "no image is published yet: build one with `make image`, push it, and set image" .Values.image }}
{{- $chosen := .Values.components }}
{{- $objects := dict }}
{{- range $path, $_ := .Files.Glob "parts/*.yaml" }}
  {{- $part := base $path | trimSuffix ".yaml" }}
  {{- if or (eq $part "common") (has $part $chosen) (has "all" $chosen) }}
    {{- $text := $.Files.Get $path | replace "image-placeholder" (quote $image) }}
    {{- $text = $text | replace "components-placeholder" (join "," $chosen) }}
    {{- $text = $text | replace "balancer-namespace-placeholder" (quote $.Values.balancerNamespace) }}
    {{- range $namespace := $.Values.machineNamespaces }}
      {{- range $text | replace "machine-namespace-placeholder" (quote $namespace) | splitList "\n---\n" }}
        {{- $object := fromYaml . }}
        {{- $key := printf "%s/%s/%s" $object.kind (default "" $object.metadata.namespace) $object.metadata.name }}
        {{- $earlier := get $objects $key }}
        {{- if not $earlier }}
          {{- $_ := set $objects $key $object }}
        {{- else if $object.rules }}
          {{- $_ := set $earlier "rules" (concat $earlier.rules $object.rules | uniq) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not $objects }}
  {{- fail "the chart has no parts" }}
{{- end }}

{{- range $object := $objects }}
  {{- $name := $object.metadata.name }}
  {{- $isWanted := true }}
  {{- if eq $object.kind "Deployment" }}
    {{- $_ := set $object.spec "replicas" $.Values.replicas }}
  {{- end }}
  {{- $holdsOthers := has $object.kind (list "CustomResourceDefinition" "Namespace") }}
  {{- if $holdsOthers }}
    {{- /* One that someone else made is used as it is. */}}
    {{- $stored := lookup $object.apiVersion $object.kind "" $name }}
    {{- $maker := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored }}
    {{- $isWanted = and (ne $name $.Release.Namespace) (or (not $stored) (eq $maker $.Release.Name)) }}
  {{- end }}
  {{- /* Deleting these would delete Hosts and Machines, or cut off kube-proxy on Windows and the speakers. */}}
  {{- if or $holdsOthers (has $name (list "boatswain:node-proxier" "boatswain-speaker")) }}
    {{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
  {{- end }}
  {{- if $isWanted }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
