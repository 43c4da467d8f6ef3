//! Reads of Secrets Manager and of SSM's Parameter Store, and which of them a project may make.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::error::Error;
use super::policy::{self, Refusal};
use super::redact::Redactor;
use crate::aws::{Aws, JsonCall};
use crate::config::{Scope, glob_matches};

/// SSM serves every secret of Secrets Manager below this path.
const SECRETS_IN_SSM: &str = "/aws/reference/secretsmanager/";
/// A page holds 10 parameters of a path, or 50 versions.
const MAX_PAGES: usize = 200;

#[derive(Debug, PartialEq, Eq)]
struct Action {
    target: &'static str,
    iam: &'static str,
    /// The field that says what is read.
    name: &'static str,
    /// The other fields that are passed on.
    options: &'static [&'static str],
}

static ACTIONS: [Action; 4] = [
    Action {
        target: "secretsmanager.GetSecretValue",
        iam: "secretsmanager:GetSecretValue",
        name: "SecretId",
        options: &["VersionId", "VersionStage"],
    },
    Action {
        target: "AmazonSSM.GetParameter",
        iam: "ssm:GetParameter",
        name: "Name",
        options: &["WithDecryption"],
    },
    Action {
        target: "AmazonSSM.GetParameterHistory",
        iam: "ssm:GetParameterHistory",
        name: "Name",
        options: &["WithDecryption"],
    },
    Action {
        target: "AmazonSSM.GetParametersByPath",
        iam: "ssm:GetParametersByPath",
        name: "Path",
        options: &["WithDecryption", "Recursive", "ParameterFilters"],
    },
];

/// One read, as a program asked for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lookup {
    action: &'static Action,
    name: String,
    options: Map<String, Value>,
    region: String,
    roles: Vec<String>,
}

impl Lookup {
    /// `None` if `target`, an `X-Amz-Target`, is no such read. `roles` follow the project's.
    pub fn parse(target: &str, body: &Value, region: &str, roles: Vec<String>) -> Option<Self> {
        let action = ACTIONS.iter().find(|action| action.target == target)?;
        let option = |name: &&str| Some(((*name).to_owned(), body.get(*name)?.clone()));
        Some(Self {
            action,
            name: body[action.name].as_str().unwrap_or_default().to_owned(),
            options: action.options.iter().filter_map(option).collect(),
            region: region.to_owned(),
            roles,
        })
    }

    /// What is read, for messages.
    pub(super) fn label(&self) -> String {
        let kind = match self.action.name {
            "SecretId" => "secret",
            "Path" => "SSM path",
            _ => "SSM parameter",
        };
        format!("{kind} {:.300}", self.name.escape_debug().to_string())
    }

    /// AWS's answer, with all its pages in one.
    pub(super) async fn read(&self, aws: &Aws, scope: &Scope) -> Result<Value, Error> {
        let refused = |cause| Error::Refused {
            what: self.label(),
            cause,
        };
        let failed = |cause| Error::Aws {
            what: self.label(),
            cause,
        };
        self.permit(scope).map_err(refused)?;
        let mut body = self.options.clone();
        body.insert(self.action.name.into(), self.name.as_str().into());
        let mut parameters = Vec::new();
        for _ in 0..MAX_PAGES {
            let call = JsonCall {
                action: self.action.iam,
                target: self.action.target,
                region: &self.region,
                roles: &self.roles,
                body: Value::from(body.clone()).to_string().into_bytes(),
            };
            let mut page = aws.call_json(scope, &call).await.map_err(failed)?;
            if let Some(Value::Array(more)) = page.remove("Parameters") {
                parameters.extend(more);
                if let Some(next) = page.remove("NextToken").filter(Value::is_string) {
                    body.insert("NextToken".into(), next);
                    continue;
                }
                page.insert("Parameters".into(), parameters.into());
            }
            let answer = page.into();
            self.permit_answer(scope, &answer).map_err(refused)?;
            return Ok(answer);
        }
        let cause = format!("it has more than {MAX_PAGES} pages; read a narrower path");
        Err(failed(crate::aws::Error::Invalid(cause)))
    }

    fn permit(&self, scope: &Scope) -> Result<(), Refusal> {
        for role in &self.roles {
            policy::role(scope, role)?;
        }
        let (secrets, parameters) = (&scope.policy.secrets_manager, &scope.policy.ssm_parameters);
        let (setting, permitted) = match (self.action.name, self.name.strip_prefix(SECRETS_IN_SSM))
        {
            ("SecretId", _) => ("secretsManager", names_secret(secrets, &self.name)),
            ("Path", _) => ("ssmParameters", may_hold(parameters, &self.name)),
            (_, Some(secret)) => (
                "secretsManager",
                names_secret(secrets, without_version(secret)),
            ),
            (_, None) => (
                "ssmParameters",
                names_parameter(parameters, without_version(&self.name)),
            ),
        };
        policy::listed_under(scope, "it", setting, permitted)
    }

    /// What AWS made of the name must be permitted too. Part of a path would be a wrong answer.
    fn permit_answer(&self, scope: &Scope, answer: &Value) -> Result<(), Refusal> {
        let policy = &scope.policy;
        match (self.action.name, answer["Name"].as_str()) {
            ("SecretId", Some(name)) if !self.name.starts_with("arn:") => {
                let permitted = names_secret(&policy.secrets_manager, name);
                policy::listed_under(scope, "it", "secretsManager", permitted)
            }
            ("Path", _) => {
                let mut found = answer["Parameters"].as_array().into_iter().flatten();
                let permitted = found.all(|parameter| {
                    let name = parameter["Name"].as_str().unwrap_or_default();
                    names_parameter(&policy.ssm_parameters, name)
                });
                policy::listed_under(
                    scope,
                    "every parameter below it",
                    "ssmParameters",
                    permitted,
                )
            }
            _ => Ok(()),
        }
    }
}

/// Masks every secret text in an answer, and the values inside those that are JSON or YAML.
pub(super) fn mask(answer: &Value, redactor: &Redactor) {
    let binary = answer["SecretBinary"].as_str();
    let binary = binary.and_then(|text| BASE64_STANDARD.decode(text).ok());
    let binary = binary.as_deref().map(String::from_utf8_lossy);
    let listed = answer["Parameters"].as_array().into_iter().flatten();
    let parameters = listed.chain([&answer["Parameter"]]).map(|it| &it["Value"]);
    let texts = parameters.chain([&answer["SecretString"]]);
    for text in texts.filter_map(Value::as_str).chain(binary.as_deref()) {
        redactor.add(text);
        redactor.add_within(&serde_saphyr::from_str(text).unwrap_or_default());
    }
}

fn is_plain(name: &str, more: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || more.contains(c);
    !name.is_empty()
        && name.chars().all(allowed)
        && !name.contains("//")
        && !name.split('/').any(|part| part == ".." || part == ".")
}

/// An ARN can name another account's secret, so only a glob that is an ARN matches one.
fn names_secret(globs: &[String], id: &str) -> bool {
    let is_arn = id.starts_with("arn:");
    let colons = if is_arn { 6 } else { 0 };
    is_plain(id, "/_+=.@-:")
        && id.matches(':').count() == colons
        && globs
            .iter()
            .any(|glob| glob.trim().starts_with("arn:") == is_arn && glob_matches(glob, id))
}

/// SSM reads `NAME:3` and `NAME:label` as versions of `NAME`.
fn without_version(name: &str) -> &str {
    match name.split_once(':') {
        Some((name, version)) if is_plain(version, "_.-") => name,
        _ => name,
    }
}

/// To SSM a leading slash makes no difference.
fn rooted(name: &str) -> String {
    format!("/{}", name.strip_prefix('/').unwrap_or(name))
}

fn is_parameter(name: &str) -> bool {
    is_plain(name, "/_.-") && !rooted(name).to_lowercase().starts_with("/aws/reference")
}

fn names_parameter(globs: &[String], name: &str) -> bool {
    let matches = |glob: &String| glob_matches(&rooted(glob.trim()), &rooted(name));
    is_parameter(name) && globs.iter().any(matches)
}

/// Whether a glob could match something below `path`. If none could, AWS is not asked.
fn may_hold(globs: &[String], path: &str) -> bool {
    let below = format!("{}/", rooted(path).trim_end_matches('/'));
    let reaches = |glob: &String| {
        let glob = rooted(glob.trim());
        let start = glob.split(['*', '?', '[', '{']).next().unwrap_or_default();
        start.starts_with(&below) || start != glob && below.starts_with(start)
    };
    is_parameter(path) && globs.iter().any(reaches)
}
