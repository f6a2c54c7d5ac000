//! What every sandboxed program may use of this machine: its system files and its toolchains.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use crate::base::paths::tidy;
use crate::model::{PathRule, SandboxPolicy};

const SYSTEM_FOLDERS: &[&str] = if cfg!(target_os = "macos") {
    MACOS_FOLDERS
} else {
    LINUX_FOLDERS
};

/// `/System` is not listed whole, since the user's own files are below `/System/Volumes/Data`.
const MACOS_FOLDERS: &[&str] = &[
    "/Applications",
    "/bin",
    "/etc",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Java",
    "/nix/store",
    "/opt",
    "/sbin",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/usr",
    "/var/db/timezone",
    "/var/select",
];

const LINUX_FOLDERS: &[&str] = &[
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/sbin",
    "/sys",
    "/usr",
    "/var/cache/fontconfig",
];

/// A run as root would otherwise read these.
const SYSTEM_CREDENTIALS: &[&str] = &[
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/letsencrypt",
    "/etc/NetworkManager",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/wireguard",
];

/// Where version managers install, relative to the home folder.
const TOOLCHAIN_FOLDERS: &[&str] = &[
    ".asdf",
    ".local/lib",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/uv/python",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".volta",
];

/// The variables that name a toolchain's folder, or a file of certificates.
const LOCATION_VARIABLES: &[&str] = &[
    "ASDF_DATA_DIR",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GOROOT",
    "JAVA_HOME",
    "MISE_DATA_DIR",
    "NODE_EXTRA_CA_CERTS",
    "NVM_DIR",
    "PIP_CERT",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "REQUESTS_CA_BUNDLE",
    "RUSTUP_HOME",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "UV_PYTHON_INSTALL_DIR",
    "VOLTA_HOME",
];

const PLAIN_VARIABLES: &[&str] = &[
    "FLOW_*",
    "HOME",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "LOGNAME",
    "PATH",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
    "SHELL",
    "TERM",
    "TZ",
    "USER",
];

/// The files of a toolchain's folder in which a package manager may keep a token.
pub const TOOLCHAIN_CREDENTIALS: &[&str] = &[".npmrc", "etc/npmrc", "pip.conf", ".condarc"];

/// How many links in a row are followed, which is the limit that Linux has too.
const MAX_LINKS: usize = 40;

/// A policy with only the system's folders, and the variables that any program needs.
pub fn system_policy() -> SandboxPolicy {
    let readable = SYSTEM_FOLDERS.iter().map(|it| (it.into(), PathRule::Read));
    let hidden = SYSTEM_CREDENTIALS
        .iter()
        .map(|it| (it.into(), PathRule::Hide));
    let variables = PLAIN_VARIABLES.iter().chain(LOCATION_VARIABLES);
    SandboxPolicy {
        paths: readable.chain(hidden).collect(),
        inherited_variables: variables.map(ToString::to_string).collect(),
        ..SandboxPolicy::default()
    }
}

fn is_system_path(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// The folders of PATH, where their links lead, and what version managers have installed.
pub fn toolchain_paths(home: Option<&Path>) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    if let Some(home) = home {
        paths.extend(TOOLCHAIN_FOLDERS.iter().map(|folder| home.join(folder)));
    }
    paths.extend(
        LOCATION_VARIABLES
            .iter()
            .filter_map(env::var_os)
            .map(PathBuf::from),
    );
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        if !folder.is_absolute() || is_system_path(&folder) {
            continue;
        }
        paths.extend(installation_around(&folder));
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                paths.extend(paths_of_program(&entry.path()));
            }
        }
        paths.insert(folder);
    }
    paths.retain(|path| path.is_absolute() && path.exists());
    paths
}

/// What must be readable for a program to run: each link on the way to it, and its installation.
pub fn paths_of_program(program: &Path) -> Vec<PathBuf> {
    let follow = |path: &PathBuf| Some(tidy(&path.parent()?.join(path.read_link().ok()?)));
    let steps = std::iter::successors(Some(program.to_owned()), follow).take(MAX_LINKS);
    // A link to a folder is no program, and could lead to anything of the user's.
    let files = steps.filter(|path| path.is_file());
    files
        .map(|file| file.parent().and_then(installation_around).unwrap_or(file))
        .collect()
}

/// The folder that holds all of the package or the toolchain whose programs are in `folder`.
fn installation_around(folder: &Path) -> Option<PathBuf> {
    let packages = folder.ancestors().filter(|it| it.ends_with("node_modules"));
    if let Some(outermost) = packages.last() {
        return Some(outermost.to_owned());
    }
    // `~/.local` has a `bin` and a `lib` too, but also the user's data.
    let prefix = folder
        .parent()
        .filter(|it| folder.ends_with("bin") && !it.ends_with(".local"))?;
    prefix.join("lib").is_dir().then(|| prefix.to_owned())
}
