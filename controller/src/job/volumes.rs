//! A pod's volumes, and where its containers mount them.

use k8s_openapi::api::core::v1::{
    DownwardAPIVolumeFile, DownwardAPIVolumeSource, HostPathVolumeSource, ObjectFieldSelector, SecretVolumeSource,
    Volume, VolumeMount,
};

use super::Order;
use super::container::text;
use crate::facts::Step;
use crate::plan::names::{HOST_VOLUME, MAX_LABEL, POD_INFO_VOLUME, is_dns_label, short_digest};
use crate::plan::{ContainerSpec, PlanSpec};

pub(super) struct Volumes {
    list: Vec<Volume>,
    /// What every container mounts.
    common: Vec<VolumeMount>,
}

impl Volumes {
    pub fn of(order: &Order) -> Self {
        let spec: &PlanSpec = &order.spec;
        let (mut list, mut common) = (vec![pod_info()], vec![mount(POD_INFO_VOLUME.0, POD_INFO_VOLUME.1, true)]);
        if order.is_on_its_node() {
            list.insert(0, host_path(HOST_VOLUME.0, "/", text("Directory")));
            common.insert(0, mount(HOST_VOLUME.0, HOST_VOLUME.1, false));
        }
        // `prepare` may mount a volume that only `upgrade` defines.
        let owners = match order.stamp.step {
            _ if !order.is_on_its_node() => Vec::new(),
            Step::Prepare | Step::Upgrade => spec.upgrade.iter().chain(&spec.prepare).collect(),
            _ => Vec::from_iter(order.container()),
        };
        let own = Vec::from_iter(owners.iter().flat_map(|container| &container.volumes));
        let reserved = owners.first().map_or(&[][..], |container| &container.volumes);
        for (index, secret) in spec.secrets.iter().enumerate().filter(|_| !order.runs_usher()) {
            let taken = |name: &str| has(&list, name) || reserved.iter().any(|volume| volume.name == name);
            let name = secret_volume_name(&secret.name, index, taken);
            common.push(mount(&name, &secret.mount_path(), true));
            let source = SecretVolumeSource {
                secret_name: Some(secret.name.clone()),
                default_mode: secret.default_mode,
                optional: Some(secret.ignore_updates),
                items: None,
            };
            list.push(Volume { name, secret: Some(source), ..Default::default() });
        }
        for volume in own {
            if !has(&list, &volume.name) {
                list.push(host_path(&volume.name, &volume.source, None));
            }
        }
        Self { list, common }
    }

    pub fn mounts(&self, container: &ContainerSpec) -> Vec<VolumeMount> {
        let own = container.volumes.iter().map(|volume| mount(&volume.name, &volume.destination, false));
        self.common.iter().cloned().chain(own).collect()
    }

    pub fn into_list(self) -> Vec<Volume> {
        self.list
    }
}

fn has(list: &[Volume], name: &str) -> bool {
    list.iter().any(|volume| volume.name == name)
}

/// `secret-<name>`, unless that is too long, has a dot or is taken.
fn secret_volume_name(secret: &str, index: usize, taken: impl Fn(&str) -> bool) -> String {
    let plain = format!("secret-{secret}");
    if is_dns_label(&plain) && !taken(&plain) {
        return plain;
    }
    let digest = short_digest(format!("{index}/{secret}").as_bytes(), 10);
    let stem: String = plain.replace('.', "-").chars().take(MAX_LABEL - digest.len() - 1).collect();
    format!("{stem}-{digest}")
}

fn mount(name: &str, path: &str, read_only: bool) -> VolumeMount {
    VolumeMount {
        name: name.to_owned(),
        mount_path: path.to_owned(),
        read_only: read_only.then_some(true),
        ..Default::default()
    }
}

fn host_path(name: &str, path: &str, type_: Option<String>) -> Volume {
    Volume {
        name: name.to_owned(),
        host_path: Some(HostPathVolumeSource { path: path.to_owned(), type_ }),
        ..Default::default()
    }
}

fn pod_info() -> Volume {
    let files = ["labels", "annotations"].map(|field| DownwardAPIVolumeFile {
        path: field.to_owned(),
        field_ref: Some(ObjectFieldSelector { api_version: text("v1"), field_path: format!("metadata.{field}") }),
        ..Default::default()
    });
    let source = DownwardAPIVolumeSource { default_mode: Some(0o644), items: Some(files.into()) };
    Volume { name: POD_INFO_VOLUME.0.to_owned(), downward_api: Some(source), ..Default::default() }
}
