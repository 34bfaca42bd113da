//! Finds what would keep a Plan from running, before any node is touched.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{EnvVar, Toleration};

use super::image::is_untagged;
use super::names::{self, check_label_key, check_label_value, is_dns_label, is_dns_subdomain};
use super::spec::expand;
use super::{
    ContainerSpec, DrainSpec, Invalid, Plan, PlanSpec, RunsOn, Selector, is_tag, munge_version, parse_duration,
};

/// The first fault of a Plan. A missing Secret, version or concurrency is not one: the Plan waits for those.
pub fn validate(plan: &Plan) -> Result<(), Invalid> {
    faults(&plan.spec).into_iter().next().map_or(Ok(()), Err)
}

/// Every fault of a spec.
pub fn faults(spec: &PlanSpec) -> Vec<Invalid> {
    let mut found = Faults::default();
    if let Some(drain) = &spec.drain {
        found.drain(drain);
    }
    if let Some(window) = &spec.window {
        found.within("spec.window", window.check());
    }
    if let Some(schedule) = &spec.schedule {
        found.within("spec.schedule", schedule.timetable());
    }
    if let Some(delay) = &spec.post_complete_delay {
        found.duration("spec.postCompleteDelay", parse_duration(delay));
    }
    if let Some(selector) = &spec.node_selector {
        found.within("spec.nodeSelector", Selector::new(selector));
    }
    if let Some(probe) = &spec.probe {
        found.within("spec.probe", probe.check());
    }
    if let Some(reboot) = &spec.reboot {
        found.within("spec.reboot", reboot.check());
    }
    found.pod(spec);
    found.mounts(spec);
    found.labels(spec);
    found.0
}

#[derive(Default)]
struct Faults(Vec<Invalid>);

impl Faults {
    fn add(&mut self, path: impl Into<String>, message: impl Into<String>) {
        self.0.push(Invalid::new(path, message));
    }

    fn within<T>(&mut self, field: &str, result: Result<T, Invalid>) {
        self.0.extend(result.err().map(|fault| fault.within(field)));
    }

    fn duration(&mut self, path: &str, duration: Result<jiff::SignedDuration, super::BadDuration>) {
        match duration {
            Err(error) => self.add(path, error.to_string()),
            Ok(duration) if duration.is_negative() => self.add(path, "it is negative; use 0s or more"),
            Ok(_) => {}
        }
    }

    fn object_name(&mut self, path: impl Into<String>, name: &str) {
        if !is_dns_subdomain(name) {
            self.add(path, format!("{name:?} is not an object's name; use lower-case letters, digits, '-' and '.'"));
        }
    }

    fn drain(&mut self, drain: &DrainSpec) {
        if drain.delete_local_data.is_some() && drain.delete_emptydir_data.is_some() {
            self.add(
                "spec.drain.deleteLocalData",
                "it is the old name of deleteEmptydirData, and both are set; remove it",
            );
        }
        if let Some(selector) = &drain.pod_selector {
            self.within("spec.drain.podSelector", Selector::new(selector));
        }
        if let Some(timeout) = &drain.timeout {
            self.duration("spec.drain.timeout", timeout.duration());
        }
        if let Some(delay) = &drain.exclude_from_load_balancers {
            self.duration("spec.drain.excludeFromLoadBalancers", parse_duration(delay));
        }
    }

    fn pod(&mut self, spec: &PlanSpec) {
        if spec.upgrade.is_none() && spec.reboot.is_none() {
            self.add("spec.upgrade", "it is missing; name the image to run in spec.upgrade.image, or set spec.reboot");
        }
        for (name, container) in spec.containers() {
            self.container(&format!("spec.{name}"), container);
            if spec.runs_on(name) == RunsOn::Cluster {
                self.ordinary_pod(name, container);
            }
        }
        let version = munge_version(&spec.version);
        let tags_an_image = spec.containers().any(|(_, container)| is_untagged(&container.image));
        if tags_an_image && !version.is_empty() && !is_tag(&version) {
            let message = format!(
                "{:?} cannot be an image's tag; use up to 128 letters, digits, '.', '_', '-' and '+', \
                 or give each image a tag of its own",
                spec.version
            );
            self.add("spec.version", message);
        }
        for (path, name) in [
            ("spec.serviceAccountName", &spec.service_account_name),
            ("spec.priorityClassName", &spec.priority_class_name),
        ] {
            if !name.is_empty() {
                self.object_name(path, name);
            }
        }
        for (index, secret) in spec.secrets.iter().enumerate() {
            self.object_name(format!("spec.secrets[{index}].name"), &secret.name);
            if let Some(mode) = secret.default_mode.filter(|mode| !(0..=0o777).contains(mode)) {
                let message = format!("{mode} is not a file mode; use 0 to 511 in decimal, where 493 is rwxr-xr-x");
                self.add(format!("spec.secrets[{index}].defaultMode"), message);
            }
        }
        for (index, toleration) in spec.tolerations.iter().enumerate() {
            self.within(&format!("spec.tolerations[{index}]"), check_toleration(toleration));
        }
    }

    fn container(&mut self, path: &str, container: &ContainerSpec) {
        if container.image.is_empty() || container.image.trim() != container.image {
            let message = format!("{:?} is not an image; name one, with no spaces around it", container.image);
            self.add(format!("{path}.image"), message);
        }
        for (index, variable) in container.envs.iter().enumerate() {
            self.within(&format!("{path}.envs[{index}]"), check_variable(variable));
        }
        for (index, source) in container.env_from.iter().enumerate() {
            let path = format!("{path}.envFrom[{index}]");
            match (&source.config_map_ref, &source.secret_ref) {
                (Some(from), None) => self.object_name(format!("{path}.configMapRef.name"), &from.name),
                (None, Some(from)) => self.object_name(format!("{path}.secretRef.name"), &from.name),
                _ => self.add(path, "it needs one source; set either configMapRef or secretRef"),
            }
        }
        if let Some(context) = &container.security_context
            && context.privileged == Some(true)
            && context.allow_privilege_escalation == Some(false)
        {
            self.add(
                format!("{path}.securityContext.allowPrivilegeEscalation"),
                "it cannot be false in a privileged container; remove it",
            );
        }
    }

    fn ordinary_pod(&mut self, name: &str, container: &ContainerSpec) {
        let message = format!("{name} runs in an ordinary pod on some other node; remove this, or set runsOn: node");
        if !container.volumes.is_empty() {
            self.add(format!("spec.{name}.volumes"), &message);
        }
        if container.security_context.as_ref().is_some_and(|context| context.privileged == Some(true)) {
            self.add(format!("spec.{name}.securityContext.privileged"), message);
        }
    }

    /// Checks for clashes: volume names must be unique in the pod, and mount paths in each container.
    fn mounts(&mut self, spec: &PlanSpec) {
        let built_in = [names::HOST_VOLUME, names::POD_INFO_VOLUME];
        let mut common: Vec<String> = built_in.iter().map(|(_, path)| (*path).to_owned()).collect();
        for (index, secret) in spec.secrets.iter().enumerate() {
            self.mount(format!("spec.secrets[{index}].path"), secret.mount_path(), &mut common);
        }
        for (name, container) in spec.containers() {
            let mut taken = common.clone();
            let mut sources = BTreeMap::new();
            for (index, volume) in container.volumes.iter().enumerate() {
                let path = |field| format!("spec.{name}.volumes[{index}].{field}");
                let (volume_name, source) = (&volume.name, &volume.source);
                if !is_dns_label(volume_name) {
                    let message = format!(
                        "{volume_name:?} is not a volume's name; use up to 63 lower-case letters, digits and '-'"
                    );
                    self.add(path("name"), message);
                }
                // `prepare` may mount a volume that the pod has already; its `source` is then unused.
                let exists = built_in.iter().any(|(each, _)| each == volume_name);
                let shared =
                    spec.upgrade.iter().flat_map(|upgrade| &upgrade.volumes).any(|each| each.name == *volume_name);
                if name != "prepare" || !(exists || shared) {
                    if exists || *sources.entry(volume_name).or_insert(source) != source {
                        self.add(path("name"), format!("another volume is named {volume_name}; rename this one"));
                    }
                    if source.is_empty() || source.split('/').any(|part| part == "..") {
                        self.add(
                            path("source"),
                            format!("{source:?} is not a path on the host; give one without '..'"),
                        );
                    }
                }
                self.mount(path("destination"), volume.destination.clone(), &mut taken);
            }
        }
    }

    fn mount(&mut self, path: String, at: String, taken: &mut Vec<String>) {
        if at.is_empty() {
            self.add(path, "it is empty; give the path at which to mount the volume");
        } else if taken.contains(&at) {
            self.add(path, format!("something else is mounted at {at:?}; choose another path"));
        }
        taken.push(at);
    }

    fn labels(&mut self, spec: &PlanSpec) {
        for (key, value) in &spec.post_complete_labels {
            // A value that only a long version or hash makes illegal is shortened when it is written.
            let checked = check_label_key(key).and_then(|()| check_label_value(&expand(value, "v", "h")));
            if let Err(message) = checked {
                let hint =
                    if value.contains('$') { "; only $(LATEST_VERSION) and $(LATEST_HASH) are filled in" } else { "" };
                self.add("spec.postCompleteLabels", message + hint);
            }
        }
    }
}

fn check_variable(variable: &EnvVar) -> Result<(), Invalid> {
    let name = &variable.name;
    if name.is_empty() || name.chars().any(|c| c == '=' || !(' '..='~').contains(&c)) {
        return Err(Invalid::new(
            "name",
            format!("{name:?} is not a variable's name; use printable ASCII without '='"),
        ));
    }
    let Some(from) = &variable.value_from else { return Ok(()) };
    if variable.value.as_ref().is_some_and(|value| !value.is_empty()) {
        return Err(Invalid::new("valueFrom", "value is set too; remove one of them"));
    }
    let sources = [
        from.config_map_key_ref.is_some(),
        from.field_ref.is_some(),
        from.file_key_ref.is_some(),
        from.resource_field_ref.is_some(),
        from.secret_key_ref.is_some(),
    ];
    if sources.into_iter().filter(|set| *set).count() != 1 {
        return Err(Invalid::new(
            "valueFrom",
            "it needs exactly one source; set one, such as secretKeyRef or fieldRef",
        ));
    }
    Ok(())
}

fn check_toleration(toleration: &Toleration) -> Result<(), Invalid> {
    let [key, operator, value, effect] = [&toleration.key, &toleration.operator, &toleration.value, &toleration.effect]
        .map(|field| field.as_deref().unwrap_or_default());
    if !key.is_empty() {
        check_label_key(key).map_err(|message| Invalid::new("key", message))?;
    } else if operator != "Exists" {
        return Err(Invalid::new("operator", "there is no key; set one, or tolerate every taint with Exists"));
    }
    match operator {
        "" | "Equal" => check_label_value(value).map_err(|message| Invalid::new("value", message))?,
        "Exists" if !value.is_empty() => {
            return Err(Invalid::new("value", "the operator Exists takes none; remove it, or use Equal"));
        }
        // Lt and Gt are behind a feature gate, so it is left to the API server to accept or refuse them.
        "Exists" | "Lt" | "Gt" => {}
        other => return Err(Invalid::new("operator", format!("{other:?} is not an operator; use Equal or Exists"))),
    }
    if !matches!(effect, "" | "NoSchedule" | "PreferNoSchedule" | "NoExecute") {
        return Err(Invalid::new(
            "effect",
            format!("{effect:?} is not an effect; use NoSchedule, PreferNoSchedule or NoExecute"),
        ));
    }
    if toleration.toleration_seconds.is_some() && effect != "NoExecute" {
        return Err(Invalid::new("tolerationSeconds", "it needs the effect NoExecute; set that, or remove it"));
    }
    Ok(())
}
