//! Which paths a sandboxed program gets. Landlock only adds, so a directory that holds something
//! hidden is granted entry by entry, around it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use super::Access;
use crate::config::{Config, Settings};
use crate::task;

/// How a workspace's name starts. Programs can make links in one, so none there is followed.
pub const WORKSPACE_PREFIX: &str = "tiphys-req-";

/// Programs, libraries, certificates, and what name look-ups, git and ssh read. `/etc` as a whole
/// is left out, since that is where secrets are mounted.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store \
    /etc/ld.so.cache /etc/ld.so.preload /etc/localtime /etc/os-release /etc/mime.types \
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/resolv.conf /etc/hosts /etc/host.conf \
    /etc/gai.conf /etc/services /etc/protocols /etc/ssl/certs /etc/ssl/cert.pem \
    /etc/ssl/openssl.cnf /etc/ssl/ca-bundle.pem /etc/pki/tls/certs /etc/pki/tls/openssl.cnf \
    /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies /etc/gitconfig /etc/ssh/ssh_config \
    /etc/ssh/ssh_config.d /etc/ssh/ssh_known_hosts /dev/random /dev/urandom /proc/cpuinfo \
    /proc/meminfo /proc/stat /proc/filesystems /proc/sys/kernel/random /proc/sys/crypto \
    /sys/devices/system/cpu/online /sys/devices/system/cpu/possible \
    /sys/kernel/mm/transparent_hugepage";

const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Variables that name certificates to trust.
pub const TRUST_VARIABLES: &str = "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH AWS_CA_BUNDLE";

/// Variables that name keys or tokens.
const KEY_VARIABLES: &str = "SOPS_AGE_KEY_FILE SOPS_AGE_SSH_PRIVATE_KEY_FILE TIPHYS_PGP_KEY_FILES \
    GNUPGHOME AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE AWS_CONFIG_FILE \
    AWS_SHARED_CREDENTIALS_FILE GOOGLE_APPLICATION_CREDENTIALS AZURE_FEDERATED_TOKEN_FILE \
    AZURE_CLIENT_CERTIFICATE_PATH KUBECONFIG XDG_CONFIG_HOME";

const KEYS_IN_HOME: &str = ".aws .azure .config .docker .gnupg .kube .ssh .vault-token";

/// What every sandboxed program may read, and what none may.
#[derive(Debug)]
pub(super) struct Grants {
    system: Vec<PathBuf>,
    /// What may lie in a volume that the kubelet swaps: certificates, and the programs' `..data`.
    swappable: Vec<PathBuf>,
    program_dirs: Vec<PathBuf>,
    state: Mutex<Hidden>,
}

#[derive(Debug, Default)]
struct Hidden {
    /// As they were named. A key stays hidden when the configuration stops naming it.
    named: BTreeSet<PathBuf>,
    /// What every program may read. It is made again when `basis` changes.
    shared: Vec<PathBuf>,
    basis: Option<[Vec<PathBuf>; 2]>,
}

impl Grants {
    pub(super) fn new(settings: &Settings) -> Self {
        let env = &settings.env;
        let paths_in = |names: &str| -> Vec<PathBuf> {
            let values = names.split(' ').filter_map(|name| env.get(name));
            values.flat_map(std::env::split_paths).collect()
        };
        let mut named = BTreeSet::from_iter(paths_in(KEY_VARIABLES));
        named.extend(settings.config_file.clone());
        named.extend(
            [
                &settings.cache_dir,
                &settings.work_dir,
                &settings.socket_dir,
            ]
            .map(PathBuf::clone),
        );
        if let Some(home) = env.path("HOME") {
            named.extend(KEYS_IN_HOME.split(' ').map(|name| home.join(name)));
        }
        let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap_or_default();
        named.extend(memory_mounts(&mounts));

        let mut program_dirs = paths_in("PATH");
        program_dirs.retain(|dir| dir.is_absolute());
        let mut system: Vec<PathBuf> = SYSTEM.split(' ').map(PathBuf::from).collect();
        let mut swappable = paths_in(TRUST_VARIABLES);
        system.extend(swappable.clone());
        swappable.extend(program_dirs.iter().map(|dir| dir.join("..data")));
        // An installation under its own prefix, such as /opt/python, runs only with its libraries.
        for dir in program_dirs.iter().filter(|dir| dir.ends_with("bin")) {
            system.extend(["lib", "lib64", "libexec"].map(|name| dir.with_file_name(name)));
        }
        Self {
            system,
            swappable,
            program_dirs,
            state: Mutex::new(Hidden {
                named,
                ..Hidden::default()
            }),
        }
    }

    pub(super) fn hide(&self, config: &Config) {
        let projects = config.projects.iter().flat_map(|listed| listed.values());
        let keys = projects.flat_map(|own| own.age_key_files.iter().chain(&own.pgp_key_files));
        let repositories = config.repositories.iter();
        let logins = repositories.flat_map(|own| own.password_file.iter().chain(&own.key_file));
        self.state().named.extend(keys.chain(logins).cloned());
    }

    /// `own` and what every program gets, without links and around what is hidden.
    pub(super) fn around(&self, own: Access) -> Access {
        let real = |paths: &[PathBuf]| -> Vec<PathBuf> {
            paths.iter().filter_map(|path| real_path(path)).collect()
        };
        // Links are followed anew each time: the kubelet updates a volume by swapping one.
        let mut state = self.state();
        let hidden: Vec<PathBuf> = state.named.iter().flat_map(|it| places_of(it)).collect();
        let basis = Some([hidden.clone(), real(&self.swappable)]);
        if state.basis != basis {
            (state.shared, state.basis) = (self.shared(&hidden), basis);
        }
        let mut read = state.shared.clone();
        drop(state);
        for path in real(&own.read) {
            grant_around(path, &hidden, &mut read);
        }
        // The order is JSON.
        read.retain(|path| path.to_str().is_some());
        Access {
            read,
            write: [real(&own.write), DEVICES.map(PathBuf::from).into()].concat(),
            sockets: real(&own.sockets),
            ports: own.ports,
        }
    }

    fn shared(&self, hidden: &[PathBuf]) -> Vec<PathBuf> {
        let existing = |paths: &[PathBuf]| -> BTreeSet<PathBuf> {
            paths
                .iter()
                .filter_map(|path| path.canonicalize().ok())
                .collect()
        };
        let mut shared: Vec<PathBuf> = Vec::new();
        let covered =
            |shared: &[PathBuf], path: &Path| shared.iter().any(|dir| path.starts_with(dir));
        for path in existing(&self.system) {
            if !covered(&shared, &path) && !hidden.contains(&path) {
                grant_around(path, hidden, &mut shared);
            }
        }
        // Only the programs themselves: a key may lie beside them.
        let mut programs = BTreeSet::new();
        for dir in existing(&self.program_dirs) {
            let is_covered = covered(&shared, &dir);
            for entry in dir.read_dir().into_iter().flatten().flatten() {
                if (!is_covered || entry.file_type().is_ok_and(|kind| kind.is_symlink()))
                    && let Ok(path) = entry.path().canonicalize()
                    && !covered(&shared, &path)
                    && !hidden.contains(&path)
                    && let Ok(meta) = path.metadata()
                    && meta.is_file()
                    && meta.permissions().mode() & 0o111 != 0
                {
                    programs.insert(path);
                }
            }
        }
        shared.extend(programs);
        shared
    }

    fn state(&self) -> MutexGuard<'_, Hidden> {
        task::lock(&self.state)
    }
}

/// Grants `path`, or as much of it as leaves out what is hidden below it.
fn grant_around(path: PathBuf, hidden: &[PathBuf], granted: &mut Vec<PathBuf>) {
    if !hidden
        .iter()
        .any(|place| place.starts_with(&path) && *place != path)
    {
        return granted.push(path);
    }
    // During a swap a volume has two `..TIMESTAMP` directories, and the other holds the same secret.
    let is_version = |name: &OsStr| name.as_encoded_bytes().starts_with(b"..");
    let below = hidden.iter().filter_map(|it| it.strip_prefix(&path).ok());
    let tops = below.filter_map(|rest| rest.iter().next());
    let known: Vec<&OsStr> = tops.filter(|name| is_version(name)).collect();
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_twin = is_version(&name) && !known.is_empty() && !known.contains(&&*name);
        // A link needs no grant: its target is judged by where it lies.
        let is_link = entry.file_type().map_or(true, |kind| kind.is_symlink());
        if !is_link && !is_twin && !hidden.contains(&entry.path()) {
            grant_around(entry.path(), hidden, granted);
        }
    }
}

/// Where `path` is or will be, and where it leads if it is a link.
fn places_of(path: &Path) -> Vec<PathBuf> {
    let path = std::path::absolute(path).unwrap_or_default();
    let own = path.ancestors().skip(1).find_map(|above| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    });
    own.into_iter().chain(path.canonicalize().ok()).collect()
}

fn real_path(path: &Path) -> Option<PathBuf> {
    let is_workspace = |name: &OsStr| {
        name.as_encoded_bytes()
            .starts_with(WORKSPACE_PREFIX.as_bytes())
    };
    if path.iter().any(is_workspace) {
        Some(path.to_owned())
    } else {
        path.canonicalize().ok()
    }
}

/// Kubernetes mounts every Secret and token as a memory file system, whether or not we are told.
fn memory_mounts(mounts: &str) -> impl Iterator<Item = PathBuf> {
    mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (place, kind) = (fields.next()?, fields.next()?);
        // CRI-O mounts resolv.conf and passwd from the node's /run.
        let is_system = SYSTEM.split(' ').any(|path| path == place);
        (matches!(kind, "tmpfs" | "ramfs") && !is_system)
            .then(|| place.replace("\\040", " ").into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_stay_hidden_wherever_they_are_put() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let files = [
            ("bin/tool", 0o755, true),
            ("bin/notes", 0o644, false),
            ("bin/age.txt", 0o755, false),
            ("lib/module.so", 0o644, true),
            ("lib/cache/chart", 0o644, false),
            ("lib/keys/..data/team.txt", 0o644, false),
            ("vendor/values.yaml", 0o644, true),
            ("vendor/password", 0o644, false),
        ];
        for (name, mode, _) in files {
            let path = root.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, "").unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        }
        std::os::unix::fs::symlink("..data/team.txt", root.join("lib/keys/team.txt")).unwrap();
        let at = |name| root.join(name).display().to_string();
        let env = [
            ("PATH", at("bin")),
            ("SOPS_AGE_KEY_FILE", at("bin/age.txt")),
            ("TIPHYS_CACHE_DIR", at("lib/cache")),
        ];
        let grants = Grants::new(&Settings::from_env(env.into_iter().collect()).unwrap());
        grants.around(Access::default());
        let config = format!(
            "projects: {{a: {{ageKeyFiles: [{}]}}}}\n\
             repositories: [{{url: 'oci://r', username: u, passwordFile: {}}}]",
            at("lib/keys/team.txt"),
            at("vendor/password")
        );
        grants.hide(&Config::parse(&config).unwrap());
        let access = grants.around(Access {
            read: vec![root.join("vendor")],
            ..Access::default()
        });
        for (name, _, readable) in files {
            let granted = access
                .read
                .iter()
                .any(|dir| root.join(name).starts_with(dir));
            assert_eq!(granted, readable, "{name}");
        }
    }

    #[test]
    fn secret_volumes_are_found_among_the_mounts() {
        let mounts = "overlay / overlay rw 0 0\ntmpfs /usr/my\\040keys tmpfs ro 0 0\n\
            tmpfs /etc/resolv.conf tmpfs rw 0 0\n";
        assert!(memory_mounts(mounts).eq([PathBuf::from("/usr/my keys")]));
    }
}
