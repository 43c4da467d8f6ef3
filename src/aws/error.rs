//! Why a call to AWS failed, in words that stay the same from one attempt to the next.

use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};

use crate::net::root_cause;

/// A failure to get credentials or to use them.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No source has any.
    #[error(
        "no AWS credentials: found no AWS_ACCESS_KEY_ID, IRSA token, profile, EKS Pod Identity or instance role; \
         give the pod's service account an IAM role, or on a workstation set AWS_PROFILE"
    )]
    NoCredentials,
    /// A source is set up but does not work.
    #[error("cannot get AWS credentials from {origin}: {cause}")]
    Provider {
        /// The source.
        origin: String,
        /// What went wrong.
        cause: String,
        /// Whether another attempt may work.
        passing: bool,
    },
    /// The configuration lists projects, and not this one.
    #[error(
        "project {0:?} has no AWS identity: add it under `projects` in the Tiphys configuration"
    )]
    Unlisted(String),
    /// ECR needs a region and none is set.
    #[error("no AWS region: set AWS_REGION or pass --region")]
    NoRegion,
    /// An argument is not what AWS would accept.
    #[error("{0}")]
    Invalid(String),
    /// AWS refused a call or did not answer.
    #[error("{fault} ({action} as {identity}){}", fault.advice(action))]
    Call {
        /// The IAM action.
        action: &'static str,
        /// Whose credentials were used.
        identity: String,
        /// What happened.
        fault: CallFault,
    },
}

/// What became of a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallFault {
    /// A policy forbids it. AWS's own message says which.
    #[error("access denied: {0}")]
    AccessDenied(String),
    /// The key cannot be used in its present state.
    #[error("the key is disabled or pending deletion")]
    KeyDisabled,
    /// There is no such key or alias.
    #[error("the key does not exist")]
    KeyNotFound,
    /// The blob belongs to another key.
    #[error("the data key was wrapped by another KMS key")]
    WrongKey,
    /// The blob does not authenticate.
    #[error("wrong encryption context, or a damaged `enc`")]
    WrongContext,
    /// AWS does not know the credentials.
    #[error("AWS does not accept the credentials: {0}")]
    BadCredentials(String),
    /// The credentials were good once.
    #[error("the credentials have expired")]
    Expired,
    /// STS does not accept the service account's token.
    #[error("STS does not accept the service account's token")]
    BadToken,
    /// Too many calls.
    #[error("throttled by AWS")]
    Throttled,
    /// No answer, or a server's error.
    #[error("AWS is unreachable or failing: {0}")]
    Unavailable(String),
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

pub trait ServiceError: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static {}
impl<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> ServiceError for E {}

impl Error {
    pub(super) fn provider(
        origin: impl Into<String>,
        cause: impl Into<String>,
        passing: bool,
    ) -> Self {
        Self::Provider {
            origin: origin.into(),
            cause: cause.into(),
            passing,
        }
    }

    pub(super) fn call<E: ServiceError>(
        action: &'static str,
        identity: &str,
        error: &SdkError<E>,
    ) -> Self {
        Self::Call {
            action,
            identity: identity.to_owned(),
            fault: CallFault::of(error),
        }
    }

    /// Whether another attempt may work.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Provider { passing, .. } => *passing,
            Self::Call { fault, .. } => fault.is_passing(),
            _ => false,
        }
    }

    pub(super) fn refused_credentials(&self) -> bool {
        matches!(
            self,
            Self::Call {
                fault: CallFault::Expired | CallFault::BadCredentials(_),
                ..
            }
        )
    }
}

impl CallFault {
    pub(super) fn of<E: ServiceError>(error: &SdkError<E>) -> Self {
        match error {
            SdkError::ServiceError(reply) => Self::of_reply(
                reply.raw().status().as_u16(),
                reply.err().code().unwrap_or_default(),
                reply.err().message().unwrap_or_default(),
            ),
            SdkError::TimeoutError(_) => Self::Unavailable("no answer in time".into()),
            SdkError::DispatchFailure(failure) if failure.is_timeout() => {
                Self::Unavailable("no answer in time".into())
            }
            SdkError::DispatchFailure(failure) if failure.is_user() => {
                Self::Other(root_cause(error))
            }
            SdkError::DispatchFailure(_) | SdkError::ResponseError(_) => match root_cause(error) {
                cause if cause.contains("certificate") => {
                    Self::Other(format!("{cause}; set AWS_CA_BUNDLE or SSL_CERT_FILE"))
                }
                cause => Self::Unavailable(cause),
            },
            _ => Self::Other(root_cause(error)),
        }
    }

    pub(super) fn of_reply(status: u16, code: &str, message: &str) -> Self {
        let message: String = message
            .chars()
            .filter(|c| !c.is_control())
            .take(500)
            .collect();
        let message = message.trim_end_matches('.');
        match code.trim_end_matches("Exception") {
            "AccessDenied" => Self::AccessDenied(message.into()),
            "Disabled" | "KMSInvalidState" => Self::KeyDisabled,
            "NotFound" => Self::KeyNotFound,
            "IncorrectKey" => Self::WrongKey,
            "InvalidCiphertext" => Self::WrongContext,
            "ExpiredToken" => Self::Expired,
            "InvalidIdentityToken" => Self::BadToken,
            // These messages hold times and signatures.
            "UnrecognizedClient"
            | "InvalidClientTokenId"
            | "InvalidSignature"
            | "SignatureDoesNotMatch"
            | "IncompleteSignature" => Self::BadCredentials(code.into()),
            "Throttling" | "TooManyRequests" | "RequestLimitExceeded" => Self::Throttled,
            _ if status == 429 => Self::Throttled,
            "KeyUnavailable" | "DependencyTimeout" | "KMSInternal" | "IDPCommunicationError" => {
                Self::Unavailable(code.into())
            }
            _ if status >= 500 || status == 408 => Self::Unavailable(format!("HTTP {status}")),
            "" => Self::Other(format!("HTTP {status}")),
            _ => Self::Other(format!("{code}: {message}")),
        }
    }

    pub(super) fn is_passing(&self) -> bool {
        matches!(self, Self::Throttled | Self::Unavailable(_))
    }

    fn advice(&self, action: &str) -> String {
        let advice = match self {
            Self::AccessDenied(_) if action.starts_with("sts:AssumeRole") => {
                "allow this identity in the role's trust policy"
            }
            Self::AccessDenied(_) if action.starts_with("kms:") => {
                "allow kms:Decrypt for this identity in its IAM policy and in the key policy"
            }
            Self::AccessDenied(_) => {
                return format!("; allow {action} in this identity's IAM policy");
            }
            Self::KeyDisabled => {
                "enable it, or move the file to another key with `sops updatekeys`"
            }
            Self::KeyNotFound => "check the ARN's account and region",
            Self::WrongKey => {
                "if the alias was moved, name the old key in `arn`, then run `sops updatekeys`"
            }
            Self::WrongContext => {
                "restore `context` and `enc` from git, and change them only with `sops updatekeys`"
            }
            Self::BadCredentials(_) => "check the access key and the clock",
            Self::Expired => "renew them",
            Self::BadToken => "check the cluster's OIDC provider in IAM",
            Self::Throttled => "raise the account's request quota",
            Self::Unavailable(_) => "check the network, the proxy and AWS_ENDPOINT_URL",
            Self::Other(_) => return String::new(),
        };
        format!("; {advice}")
    }
}
