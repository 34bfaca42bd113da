//! A Job's containers: those of the Plan, and usher's own.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, EnvVarSource, ObjectFieldSelector, SecurityContext, WindowsSecurityContextOptions,
};

use super::volumes::Volumes;
use super::{Order, OwnImage, Settings};
use crate::facts::Step;
use crate::plan::{ContainerSpec, names, with_tag};

const BOOT_ID_VARIABLE: &str = "USHER_BOOT_ID";

pub(super) fn of_plan(
    settings: &Settings,
    order: &Order,
    step: Step,
    spec: &ContainerSpec,
    volumes: &Volumes,
) -> Container {
    let own = own_context(settings, spec);
    let security_context = match (step, order.windows) {
        _ if !order.is_on_its_node() => own,
        // Windows takes no pod that mixes HostProcess containers with others.
        (Step::Prepare, true) => Some(host_process()),
        (Step::Prepare, false) => own,
        (_, true) => own.or_else(|| Some(host_process())),
        (_, false) => own.or_else(|| Some(able_to_reboot(settings))),
    };
    Container {
        name: step.name().to_owned(),
        image: Some(with_tag(&spec.image, &order.stamp.target.version)),
        image_pull_policy: text(&settings.image_pull_policy),
        command: non_empty(&spec.command),
        args: non_empty(&spec.args),
        env: Some(environment(order, spec)),
        env_from: non_empty(&spec.env_from),
        volume_mounts: Some(volumes.mounts(spec)),
        security_context,
        ..Default::default()
    }
}

/// A probe for a file, or a reboot.
pub(super) fn of_usher(settings: &Settings, order: &Order, usher: &OwnImage, volumes: &Volumes) -> Container {
    let (step, none) = (order.stamp.step, ContainerSpec::default());
    let (args, env) = match order.spec.probe.as_ref().and_then(|probe| probe.file.as_ref()) {
        Some(file) if step == Step::Probe => (OwnImage::probe_file_args(file), None),
        _ => {
            let boot_id = from_pod(BOOT_ID_VARIABLE, &format!("metadata.annotations['{}']", names::BOOT_ID));
            (OwnImage::reboot_args(&format!("$({BOOT_ID_VARIABLE})")), Some(vec![boot_id]))
        }
    };
    // The pod of `upgrade` has pulled it, and the drain may have evicted the registry since.
    let is_pulled = step == Step::Reboot && order.stamp.reboots && usher.pull_policy == "Always";
    Container {
        name: step.name().to_owned(),
        image: text(&usher.image),
        image_pull_policy: text(if is_pulled { "IfNotPresent" } else { &usher.pull_policy }),
        args: Some(args),
        env,
        volume_mounts: Some(volumes.mounts(&none)),
        security_context: Some(SecurityContext { run_as_user: Some(0), ..able_to_reboot(settings) }),
        ..Default::default()
    }
}

pub(super) fn reboot_check(settings: &Settings, order: &Order, usher: &OwnImage, volumes: &Volumes) -> Container {
    Container {
        name: names::CHECK_CONTAINER.to_owned(),
        image_pull_policy: text(&usher.pull_policy),
        args: Some(["node", "can-reboot"].map(str::to_owned).into()),
        env: None,
        ..of_usher(settings, order, usher, volumes)
    }
}

/// The order matters: `$(NAME)` in a value expands only variables that come before it.
fn environment(order: &Order, spec: &ContainerSpec) -> Vec<EnvVar> {
    let named = |suffix: &str| EnvVar { name: format!("SYSTEM_UPGRADE_{suffix}"), ..Default::default() };
    let of_pod = [("NODE_NAME", "spec.nodeName"), ("POD_NAME", "metadata.name"), ("POD_UID", "metadata.uid")];
    let mut of_pod = Vec::from(of_pod.map(|(suffix, path)| from_pod(&named(suffix).name, path)));
    if !order.is_on_its_node() {
        of_pod[0] = EnvVar { value: text(&order.stamp.node), ..named("NODE_NAME") };
        of_pod.push(EnvVar { value: text(&order.address.replace('$', "$$")), ..named("NODE_ADDRESS") });
    }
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
