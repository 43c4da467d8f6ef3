//! What the configuration grants one project.

use super::{Config, Project};

/// The settings in force for one project.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The keys that it may use.
    pub keys: KeyPolicy,
    /// Sidecar variables that its helmfiles may see.
    pub env: Vec<String>,
    /// Whether its helmfiles get its AWS credentials.
    pub aws_credentials: bool,
    /// Whether its helmfiles get the app's git credentials.
    pub git_credentials: bool,
    /// TCP ports that its helmfiles may connect to.
    pub ports: Vec<u16>,
    /// Globs over the Secrets Manager secrets that it may read.
    pub secrets_manager: Vec<String>,
    /// Globs over the SSM parameters that it may read.
    pub ssm_parameters: Vec<String>,
}

/// Which keys, roles and profiles a project may use.
#[derive(Clone, Debug)]
pub enum KeyPolicy {
    /// The configuration has no `projects`: all of them.
    Any,
    /// Those of an entry under `projects`.
    Listed {
        /// The entry's name or glob, for naming the setting in a refusal.
        entry: String,
        /// What it grants.
        project: Box<Project>,
    },
    /// `projects` does not cover this project: none, and no AWS identity either.
    Unlisted,
}

impl Policy {
    /// The entry of the project's own name wins, then the longest glob. Entries are never merged.
    pub fn of(config: &Config, project: &str) -> Self {
        let entry = config.projects.as_ref().and_then(|listed| {
            listed.get_key_value(project).or_else(|| {
                let matching = listed
                    .iter()
                    .filter(|(glob, _)| glob_matches(glob, project));
                matching.max_by_key(|(glob, _)| glob.len())
            })
        });
        let own = entry.map(|(_, own)| own);
        let keys = match entry {
            Some((name, own)) => KeyPolicy::Listed {
                entry: name.clone(),
                project: Box::new(own.clone()),
            },
            None if config.projects.is_some() => KeyPolicy::Unlisted,
            None => KeyPolicy::Any,
        };
        let aws_credentials = own
            .and_then(|own| own.aws_credentials)
            .or(config.aws_credentials);
        let git_credentials = own
            .and_then(|own| own.git_credentials)
            .or(config.git_credentials);
        let ports = own
            .and_then(|own| own.ports.as_ref())
            .or(config.ports.as_ref());
        let globs = |own: Option<&Vec<String>>, shared: &Vec<String>| match keys {
            KeyPolicy::Unlisted => Vec::new(),
            _ => own.unwrap_or(shared).clone(),
        };
        Self {
            secrets_manager: globs(
                own.and_then(|own| own.secrets_manager.as_ref()),
                &config.secrets_manager,
            ),
            ssm_parameters: globs(
                own.and_then(|own| own.ssm_parameters.as_ref()),
                &config.ssm_parameters,
            ),
            env: own
                .and_then(|own| own.env.as_ref())
                .unwrap_or(&config.env)
                .clone(),
            aws_credentials: aws_credentials.unwrap_or(false)
                && !matches!(keys, KeyPolicy::Unlisted),
            git_credentials: git_credentials.unwrap_or(false),
            ports: ports.cloned().unwrap_or_else(|| vec![443, 22]),
            keys,
        }
    }

    /// Says so if its helmfiles get the identity that every project's keys must allow.
    pub fn unbound_credentials(&self) -> Option<String> {
        let KeyPolicy::Listed { entry, .. } = &self.keys else {
            return None;
        };
        (self.aws_credentials && self.role().is_none()).then(|| {
            format!(
                "awsCredentials gives helmfiles the sidecar's own AWS identity, with which they can open other projects' files; \
                 set projects.{entry}.role, or use secretsManager and ssmParameters instead"
            )
        })
    }

    /// The role that is assumed for this project's AWS calls.
    pub fn role(&self) -> Option<&str> {
        match &self.keys {
            KeyPolicy::Listed { project, .. } => project.role.as_deref().map(str::trim),
            KeyPolicy::Any | KeyPolicy::Unlisted => None,
        }
    }
}

impl Config {
    /// For each entry under `projects` whose helmfiles get the sidecar's own AWS identity, why that is a fault.
    pub fn unbound_credentials(&self) -> Vec<String> {
        let entries = self.projects.iter().flatten();
        let faults = entries.filter_map(|(name, _)| Policy::of(self, name).unbound_credentials());
        faults.collect()
    }
}

/// Whether all of `text` matches `glob`, in which `*` also crosses `/` and `:`. A malformed glob
/// matches nothing.
pub fn glob_matches(glob: &str, text: &str) -> bool {
    let glob = glob.trim();
    if !glob.contains(['*', '?', '[', '{']) {
        return glob == text;
    }
    globset::Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_name_wins_then_the_longest_glob() {
        let config = Config::parse(
            "awsCredentials: true\nports: [1]\nprojects:\n  't*': {}\n  'team-*': {ports: [2]}\n  team-a: {ports: [3]}\n",
        )
        .unwrap();
        for (project, port) in [("team-a", 3), ("team-b", 2), ("test", 1), ("other", 1)] {
            assert_eq!(Policy::of(&config, project).ports, [port], "{project}");
        }
        let other = Policy::of(&config, "other");
        assert!(matches!(other.keys, KeyPolicy::Unlisted) && !other.aws_credentials);
    }
}
