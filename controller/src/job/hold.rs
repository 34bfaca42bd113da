//! Holds a pod just short of `upgrade` or `reboot`, until usher sets the pod's `start` annotation.
//!
//! A pod that has got that far is admitted, placed and pulled, so its node is not drained in vain.

use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, PodSpec, Volume, VolumeMount};

use super::Order;
use super::container::{from_pod, text};
use crate::facts::Hold;
use crate::plan::names::{POD_INFO_VOLUME, START, START_VARIABLE, START_VOLUME, TAKEN_BACK, WAIT_CONTAINER};

pub(super) fn add(pod: &mut PodSpec, order: &Order) {
    let (Some(hold), Some(upgrade)) = (order.hold(), pod.containers.first_mut()) else { return };
    if hold == Hold::Shell {
        // A copy of `upgrade` fails wherever that would: on its image, variables, mounts or security context.
        let (command, args) = if order.runs_usher() {
            (None, Some(["node", "wait"].map(str::to_owned).into()))
        } else {
            (Some(vec!["/bin/sh".to_owned(), "-c".to_owned(), wait_script()]), None)
        };
        let wait = Container { name: WAIT_CONTAINER.to_owned(), command, args, ..upgrade.clone() };
        pod.init_containers.get_or_insert_default().push(wait);
    } else {
        let (name, path) = START_VOLUME;
        upgrade.env.get_or_insert_default().push(from_pod(START_VARIABLE, &format!("metadata.annotations['{START}']")));
        upgrade.volume_mounts.get_or_insert_default().push(VolumeMount {
            name: name.to_owned(),
            mount_path: path.to_owned(),
            sub_path_expr: Some(format!("$({START_VARIABLE})")),
            ..Default::default()
        });
        let empty_dir = Some(EmptyDirVolumeSource::default());
        pod.volumes.get_or_insert_default().push(Volume { name: name.to_owned(), empty_dir, ..Default::default() });
    }
    // The image is on the node, and the drain may evict the registry.
    if (hold == Hold::Shell || order.lacks_shell) && upgrade.image_pull_policy.as_deref() == Some("Always") {
        upgrade.image_pull_policy = text("IfNotPresent");
    }
}

/// It needs only a POSIX shell and `sleep`. The kubelet rewrites the file whenever an annotation changes.
fn wait_script() -> String {
    let annotations = format!("{}/annotations", POD_INFO_VOLUME.1);
    format!(
        r#"command -v sleep >/dev/null || exit 127
echo "Waiting for usher to let the upgrade start. Its Plan's status says why."
while :; do
  while read -r line || [ -n "$line" ]; do
    case $line in
      '{START}="true"') exit 0 ;;
      '{START}=""') exit {TAKEN_BACK} ;;
    esac
  done <{annotations}
  sleep 0.2 2>/dev/null || sleep 1
done"#
    )
}
