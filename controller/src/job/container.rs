//! The `prepare` and `upgrade` containers.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, EnvVarSource, ObjectFieldSelector, SecurityContext, WindowsSecurityContextOptions,
};

use super::volumes::Volumes;
use super::{Order, Settings};
use crate::plan::{ContainerSpec, with_tag};

pub(super) fn prepare(settings: &Settings, order: &Order, spec: &ContainerSpec, volumes: &Volumes) -> Container {
    // Windows takes no pod that mixes HostProcess containers with others.
    let security_context = if order.windows { Some(host_process()) } else { own_context(settings, spec) };
    Container { name: "prepare".to_owned(), security_context, ..common(settings, order, spec, volumes) }
}

pub(super) fn upgrade(settings: &Settings, order: &Order, spec: &ContainerSpec, volumes: &Volumes) -> Container {
    let default = || if order.windows { host_process() } else { able_to_reboot(settings) };
    let security_context = Some(own_context(settings, spec).unwrap_or_else(default));
    Container { name: "upgrade".to_owned(), security_context, ..common(settings, order, spec, volumes) }
}

fn common(settings: &Settings, order: &Order, spec: &ContainerSpec, volumes: &Volumes) -> Container {
    Container {
        image: Some(with_tag(&spec.image, &order.stamp.target.version)),
        image_pull_policy: text(&settings.image_pull_policy),
        command: non_empty(&spec.command),
        args: non_empty(&spec.args),
        env: Some(environment(order, spec)),
        env_from: non_empty(&spec.env_from),
        volume_mounts: Some(volumes.mounts(spec)),
        ..Default::default()
    }
}

/// The order matters: `$(NAME)` in a value expands only variables that come before it.
fn environment(order: &Order, spec: &ContainerSpec) -> Vec<EnvVar> {
    let named = |suffix: &str| EnvVar { name: format!("SYSTEM_UPGRADE_{suffix}"), ..Default::default() };
    let of_pod = [("NODE_NAME", "spec.nodeName"), ("POD_NAME", "metadata.name"), ("POD_UID", "metadata.uid")];
    let of_pod = of_pod.map(|(suffix, path)| from_pod(&named(suffix).name, path));
    let (plan, target) = (&order.stamp.plan, &order.stamp.target);
    let of_plan = [("PLAN_NAME", plan), ("PLAN_LATEST_HASH", &target.hash), ("PLAN_LATEST_VERSION", &target.version)];
    let of_plan = of_plan.map(|(suffix, value)| EnvVar { value: text(value), ..named(suffix) });
    of_pod.into_iter().chain(spec.envs.iter().cloned()).chain(of_plan).collect()
}

/// A variable that holds a field of the pod.
pub(super) fn from_pod(name: &str, path: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { field_path: path.to_owned(), api_version: None });
    EnvVar { name: name.to_owned(), value: None, value_from: Some(EnvVarSource { field_ref, ..Default::default() }) }
}

fn own_context(settings: &Settings, spec: &ContainerSpec) -> Option<SecurityContext> {
    spec.security_context.clone().filter(|_| settings.allow_user_defined_security_context)
}

fn able_to_reboot(settings: &Settings) -> SecurityContext {
    SecurityContext {
        privileged: Some(settings.privileged),
        capabilities: Some(Capabilities { add: Some(vec!["CAP_SYS_BOOT".to_owned()]), drop: None }),
        ..Default::default()
    }
}

fn host_process() -> SecurityContext {
    let options = WindowsSecurityContextOptions {
        host_process: Some(true),
        run_as_user_name: text(r"NT AUTHORITY\SYSTEM"),
        ..Default::default()
    };
    SecurityContext { windows_options: Some(options), ..Default::default() }
}

pub(super) fn text(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.to_owned())
}

pub(super) fn non_empty<T: Clone>(items: &[T]) -> Option<Vec<T>> {
    (!items.is_empty()).then(|| items.to_vec())
}
