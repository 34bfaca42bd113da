//! The CustomResourceDefinition of Plans.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ListableResource, Resource};
use serde_json::json;

use super::schema::{self, Field, Rule, Shape};
use super::{Plan, PlanStatus};

/// Kubernetes' grammar of a quantity.
const QUANTITY: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";

/// Name, path and priority. A priority hides a column unless `-o wide` is given.
const COLUMNS: [(&str, &str, Option<i32>); 6] = [
    ("Image", ".spec.upgrade.image", None),
    ("Channel", ".spec.channel", None),
    ("Version", ".spec.version", None),
    ("Complete", ".status.conditions[?(@.type=='Complete')].status", None),
    ("Message", ".status.conditions[?(@.message!='')].message", None),
    ("Applying", ".status.applying", Some(10)),
];

/// A CRD that accepts and keeps exactly what SUC's does, and usher's own fields besides.
pub fn crd() -> CustomResourceDefinition {
    let columns = COLUMNS.map(|(name, path, priority)| CustomResourceColumnDefinition {
        name: name.to_owned(),
        json_path: path.to_owned(),
        type_: "string".to_owned(),
        priority,
        ..Default::default()
    });
    let mut root = JSONSchemaProps {
        description: Some("A Plan runs an upgrade on each node that it selects.".to_owned()),
        ..of_shape(schema::PLAN)
    };
    if let Some(spec) = root.properties.as_mut().and_then(|fields| fields.get_mut("spec")) {
        let has = |field: &str| JSONSchemaProps { required: Some(vec![field.to_owned()]), ..Default::default() };
        spec.any_of = Some(vec![has("upgrade"), has("reboot")]);
    }
    let version = CustomResourceDefinitionVersion {
        name: Plan::VERSION.to_owned(),
        served: true,
        storage: true,
        additional_printer_columns: Some(columns.into()),
        schema: Some(CustomResourceValidation { open_api_v3_schema: Some(root) }),
        subresources: Some(CustomResourceSubresources {
            status: Some(CustomResourceSubresourceStatus(json!({}))),
            scale: None,
        }),
        ..Default::default()
    };
    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: Some(format!("{}.{}", Plan::URL_PATH_SEGMENT, Plan::GROUP)),
            ..Default::default()
        },
        spec: CustomResourceDefinitionSpec {
            group: Plan::GROUP.to_owned(),
            names: CustomResourceDefinitionNames {
                kind: Plan::KIND.to_owned(),
                list_kind: Some(Plan::LIST_KIND.to_owned()),
                plural: Plan::URL_PATH_SEGMENT.to_owned(),
                singular: Some("plan".to_owned()),
                ..Default::default()
            },
            scope: "Namespaced".to_owned(),
            versions: vec![version],
            ..Default::default()
        },
        status: None,
    }
}

fn of_shape(shape: Shape) -> JSONSchemaProps {
    let type_ = match shape {
        Shape::Text | Shape::OneOf(_) => Some("string"),
        Shape::Flag => Some("boolean"),
        Shape::Integer | Shape::Int32 | Shape::Int64 => Some("integer"),
        Shape::IntegerOrText | Shape::Quantity => None,
        Shape::List(_) => Some("array"),
        Shape::Map | Shape::Object(_) | Shape::Open | Shape::Metadata => Some("object"),
    };
    let mut props = JSONSchemaProps { type_: type_.map(str::to_owned), ..Default::default() };
    match shape {
        Shape::Text | Shape::Flag | Shape::Integer | Shape::Metadata => {}
        Shape::OneOf(values) => props.enum_ = Some(values.iter().map(|value| JSON(json!(value))).collect()),
        Shape::Int32 => props.format = Some("int32".to_owned()),
        Shape::Int64 => props.format = Some("int64".to_owned()),
        Shape::IntegerOrText | Shape::Quantity => {
            props.any_of = Some(vec![of_shape(Shape::Integer), of_shape(Shape::Text)]);
            props.x_kubernetes_int_or_string = Some(true);
            props.pattern = matches!(shape, Shape::Quantity).then(|| QUANTITY.to_owned());
        }
        Shape::Map => {
            props.additional_properties = Some(JSONSchemaPropsOrBool::Schema(Box::new(of_shape(Shape::Text))));
        }
        Shape::List(item) => props.items = Some(JSONSchemaPropsOrArray::Schema(Box::new(of_shape(*item)))),
        Shape::Object(fields) => {
            let required = fields.iter().filter(|field| field.rule == Rule::Required);
            let required: Vec<_> = required.map(|field| field.name.to_owned()).collect();
            props.required = (!required.is_empty()).then_some(required);
            props.properties = Some(fields.iter().map(|field| (field.name.to_owned(), of_field(field))).collect());
        }
        Shape::Open => props.x_kubernetes_preserve_unknown_fields = Some(true),
    }
    props
}

fn of_field(field: &Field) -> JSONSchemaProps {
    let mut props = of_shape(field.shape);
    props.description = (!field.help.is_empty()).then(|| field.help.to_owned());
    match (field.rule, field.shape) {
        (Rule::Optional | Rule::Required, _) => {}
        (Rule::Defaulted, Shape::Flag) => props.default = Some(JSON(json!(false))),
        (Rule::Defaulted, _) => props.default = Some(JSON(json!(""))),
        // The defaults of an object's fields apply to its own default too.
        (Rule::Unobserved, Shape::Object(_)) => props.default = Some(JSON(json!({}))),
        (Rule::Unobserved, _) => props.default = Some(JSON(json!(PlanStatus::UNOBSERVED))),
        (Rule::NotEmpty, _) => props.min_items = Some(1),
        (Rule::Atomic, Shape::List(_)) => props.x_kubernetes_list_type = Some("atomic".to_owned()),
        (Rule::Atomic, _) => props.x_kubernetes_map_type = Some("atomic".to_owned()),
        (Rule::KeyedByType, _) => {
            props.x_kubernetes_list_type = Some("map".to_owned());
            props.x_kubernetes_list_map_keys = Some(vec!["type".to_owned()]);
        }
    }
    props
}

#[cfg(test)]
mod tests {
    /// `make manifests` runs this test with a variable that makes it rewrite the file.
    #[test]
    fn the_shipped_crd_is_the_one_that_the_controller_registers() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/crd.yaml");
        if std::env::var_os("USHER_WRITE_CRD").is_some() {
            let yaml = serde_saphyr::to_string(&super::crd()).unwrap();
            let notice = "# Generated by `make manifests`. Change controller/src/plan instead.";
            std::fs::write(path, format!("{notice}\n{yaml}")).unwrap();
        }
        let shipped: serde_json::Value = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert!(shipped == serde_json::json!(super::crd()), "deploy/crd.yaml is stale: run `make manifests`");
    }
}
