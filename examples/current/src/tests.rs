use usher_sdk::testing::{World, json};

#[test]
fn only_a_node_with_the_very_version_is_left_out() {
    let need = |compare: &str, version: &str| {
        let mut world = World::<super::Current>::new(json!({"compare": compare}));
        world.node("a").os_image("Ubuntu 24.04.3 LTS").kernel_version("6.8.0-60-generic");
        world.plan("os").version(version);
        world.need("os", "a")
    };
    assert_eq!(need("osImage", "24.04.3"), "not needed: it runs Ubuntu 24.04.3 LTS");
    assert_eq!(need("kernel", "6.8.0-60-generic"), "not needed: it runs 6.8.0-60-generic");
    assert_eq!(need("osImage", "24.04"), "pass");
    assert_eq!(need("kernel", "24.04.3"), "pass");
}
