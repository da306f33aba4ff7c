//! The pool under multi-node kernels; `cargo xtask guest` boots the machine that a module names.
//!
//! Where memory lies is read from the kernel by the code in `support`, never from the pool's audit.

#[macro_use]
mod support;

mod cpuless;
mod four_nodes;
mod isolated;
mod memoryless;
mod one_node;
mod two_nodes;
mod uneven;

mod three_nodes {
    placement_tests!(crate::support::Machine::usual(0..3));
}

mod forty_nodes {
    placement_tests!(crate::support::Machine::wide(40));
}

mod seventy_two_nodes {
    use crate::support::{Machine, program};

    placement_tests!(Machine::wide(72));

    #[test]
    #[ignore = "needs a guest"]
    fn doctor_copes_with_every_node() {
        let report = program::json("doctor --json --nodes 0-71 --pool-size 18MiB --page-size 64k");
        assert_eq!(program::check(&report, "placement").0, "ok");
        assert_eq!(report["matrix"]["from"], serde_json::json!([0, 1, 2, 71]));
        assert_eq!(report["matrix"]["to"].as_array().unwrap().len(), 72);
    }
}
