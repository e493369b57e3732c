# All that Monkey needs in the namespace that its jobs run in:
#
#   kubectl apply --namespace ml -f kubernetes-role.yml
#   kubectl create rolebinding monkey-NAME --namespace ml --role monkey --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: monkey
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
