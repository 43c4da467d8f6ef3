//! The product under a real Argo CD.

mod canary;
mod harness;
mod image_updater;
mod plugin_servers;
mod projects;
mod review;
mod stack;
mod sync_options;
mod syncing;

use std::thread;

use crate::support::in_network_namespace;
use stack::Stack;

type Scenario = (&'static str, fn(&Stack));

macro_rules! scenarios {
    ($($scenario:path),* $(,)?) => { &[$((stringify!($scenario), $scenario)),*] };
}

/// Each has its own repository, Applications and namespaces, so they run side by side.
const SCENARIOS: &[Scenario] = scenarios![
    syncing::a_helmfile_is_created_synced_and_changed,
    syncing::the_manual_leads_to_a_synced_secret,
    syncing::an_app_of_apps_renders_applications,
    syncing::native_helm_decrypts_through_the_wrapper,
    syncing::a_multi_source_app_decrypts_through_the_wrapper,
    projects::a_ksops_overlay_syncs_under_its_project_and_under_no_other,
    canary::an_app_moves_with_no_object_changed_or_pruned,
    image_updater::plugin_env_reaches_one_release,
    image_updater::helmvalues_reaches_a_release,
    image_updater::native_helm_keeps_the_default_write_back,
    review::generated_applications_are_argo_cds,
    review::every_app_of_a_monorepo_renders_as_in_argo_cd,
    sync_options::needs_become_waves,
    sync_options::a_large_crd_is_applied_server_side,
];

/// Argo CD takes long to start, so one test holds every scenario. The namespace is needed because
/// the controller's metrics port cannot be bound to loopback.
#[test]
fn a_whole_argo_cd() {
    in_network_namespace(|| {
        let stack = Stack::start();
        let failed: Vec<_> = thread::scope(|scope| {
            let start = |&(name, scenario): &Scenario| {
                let (thread, stack) = (thread::Builder::new().name(name.into()), &stack);
                (
                    name,
                    thread.spawn_scoped(scope, move || scenario(stack)).unwrap(),
                )
            };
            let running: Vec<_> = SCENARIOS.iter().map(start).collect();
            running
                .into_iter()
                .filter_map(|(name, thread)| thread.join().err().map(|_| name))
                .collect()
        });
        assert!(failed.is_empty(), "these scenarios failed: {failed:#?}");
        syncing::nothing_is_pruned_while_the_sidecar_is_down(&stack);
    });
}
