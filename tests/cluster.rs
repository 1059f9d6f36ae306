//! The bridge on a real control plane with fake Nodes. Each test starts its own on loopback, from the `etcd`,
//! `kube-apiserver`, `kube-scheduler`, `kube-controller-manager` and `kubectl` on PATH:
//! `cargo test --test cluster -- --ignored`.

// The console's suite uses the rest.
#[allow(dead_code)]
#[path = "console/browser.rs"]
mod browser;

mod cluster {
    mod api;
    mod control;
    mod control_plane;
    mod events;
    mod install;
    mod job_kinds;
    mod kubelet;
    mod kueue;
    mod namespaces;
    mod objects;
    mod operators;
    mod process;
    mod record;
    mod recovery;
    mod reservations;
    mod resize;
    mod rollouts;
    mod separation;
    mod site;
    mod testbed;
    mod time_limits;
}
