# Never take down the last healthy replica of a Longhorn volume.
apiVersion: v1
kind: ConfigMap
metadata:
  name: last-replica
  namespace: system-upgrade
  labels: {usher.upgrade.cattle.io/policy: "true"}
data:
  policy.yaml: |
    stock: cel
    reads:
      - name: replicas
        apiVersion: longhorn.io/v1beta2
        kind: Replica
        namespace: longhorn-system
        fields: [spec.volumeName, spec.nodeID, spec.healthyAt, spec.failedAt]
    config:
      admit:
        # Each healthy replica on the node has a healthy twin on a node that no Plan is upgrading.
        expression: &has-twins |
          reads.replicas.all(mine,
            mine.spec.nodeID != node.name || mine.spec.healthyAt == '' || mine.spec.failedAt != '' ||
            reads.replicas.exists(twin,
              twin.spec.volumeName == mine.spec.volumeName && twin.spec.nodeID != node.name &&
              twin.spec.healthyAt != '' && twin.spec.failedAt == '' &&
              slots.all(other, other.node != twin.spec.nodeID)))
        message: &why it has the last healthy replica of a volume
      # A twin may fail before the node goes down.
      proceed: {expression: *has-twins, message: *why, giveBack: true}
