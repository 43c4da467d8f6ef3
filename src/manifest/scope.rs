//! Which kinds are known to have no namespace.
//!
//! The list need not be complete: Argo CD clears the namespace of a cluster-scoped object.

use std::collections::HashSet;

use super::node::Node;
use super::object::Identity;

/// By API group: Kubernetes' own kinds, then those of widely used operators.
const CLUSTER_SCOPED: &[(&str, &str)] = &[
    ("", "ComponentStatus Namespace Node PersistentVolume"),
    (
        "admissionregistration.k8s.io",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    (
        "certificates.k8s.io",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    ("extensions", "PodSecurityPolicy"),
    (
        "flowcontrol.apiserver.k8s.io",
        "FlowSchema PriorityLevelConfiguration",
    ),
    ("networking.k8s.io", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodSecurityPolicy"),
    (
        "rbac.authorization.k8s.io",
        "ClusterRole ClusterRoleBinding",
    ),
    (
        "resource.k8s.io",
        "DeviceClass DeviceTaintRule ResourceSlice",
    ),
    ("scheduling.k8s.io", "PriorityClass"),
    (
        "storage.k8s.io",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
    (
        "argoproj.io",
        "ClusterAnalysisTemplate ClusterWorkflowTemplate",
    ),
    ("cert-manager.io", "ClusterIssuer"),
    ("cilium.io", "CiliumClusterwideNetworkPolicy"),
    (
        "external-secrets.io",
        "ClusterExternalSecret ClusterSecretStore",
    ),
    ("gateway.networking.k8s.io", "GatewayClass"),
    ("karpenter.k8s.aws", "EC2NodeClass"),
    ("karpenter.sh", "NodePool"),
    ("kyverno.io", "ClusterPolicy"),
    ("security.openshift.io", "SecurityContextConstraints"),
    (
        "snapshot.storage.k8s.io",
        "VolumeSnapshotClass VolumeSnapshotContent",
    ),
];

/// The known kinds, and those that the app's own CRDs define.
#[derive(PartialEq, Eq)]
pub(super) struct Scopes {
    defined: HashSet<(String, String)>,
}

impl Scopes {
    pub fn new(defined: impl Iterator<Item = (String, String)>) -> Self {
        Self {
            defined: defined.collect(),
        }
    }

    pub fn is_cluster_scoped(&self, group: &str, kind: &str) -> bool {
        let listed =
            |(name, kinds): &(&str, &str)| *name == group && kinds.split(' ').any(|it| it == kind);
        CLUSTER_SCOPED.iter().any(listed)
            || self.defined.contains(&(group.to_owned(), kind.to_owned()))
    }
}

/// The group and kind that an object defines, if it is the CRD of a cluster-scoped kind.
pub(super) fn defined_by(root: &Node, identity: &Identity) -> Option<(String, String)> {
    if identity.kind != "CustomResourceDefinition" || root.text_at(&["spec", "scope"])? != "Cluster"
    {
        return None;
    }
    let group = root.text_at(&["spec", "group"])?;
    let kind = root.text_at(&["spec", "names", "kind"])?;
    Some((group.to_owned(), kind.to_owned()))
}
