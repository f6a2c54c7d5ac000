//! Renders a policy for Seatbelt, the sandbox of macOS. This has never been run on a Mac, so the
//! probe is what keeps a mistake here from leaving a program unconfined.
//!
//! Seatbelt can only refuse: it has no mounts and no loopback of its own. So a folder that is to be
//! empty gets a substitute, which holds links to what is allowed below it. A variable that names
//! such a folder, such as `HOME`, then names its substitute.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io};

use super::handover::Listeners;
use super::{ConfinedProgram, start_tool};
use crate::model::{PathRule, SandboxPolicy};

pub const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// The rules that every profile begins with.
const BASE_PROFILE: &str = include_str!("seatbelt.sb");

/// Starts a program through `sandbox_exec`. The substitutes of folders are made in `scratch`.
pub(super) fn spawn(
    sandbox_exec: &Path,
    program: ConfinedProgram,
    policy: &SandboxPolicy,
    scratch: &Path,
) -> io::Result<(Child, Listeners)> {
    let substitutes = make_substitutes(policy, scratch)?;
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let proxy_address = proxy.local_addr()?;
    let instructions = &program.instructions;
    let mut ports = instructions.local_ports.clone();
    ports.push(proxy_address.port());

    let mut command = Command::new(sandbox_exec);
    command
        .args(arguments(&real_paths(policy, &substitutes)?, &ports))
        .arg("--")
        .arg(&instructions.program)
        .args(&instructions.args)
        .current_dir(&program.working_dir)
        .env_clear();
    for (name, value) in &instructions.env {
        match substitutes.get(Path::new(value)) {
            Some(substitute) => command.env(name, substitute),
            None => command.env(name, value),
        };
    }
    command.envs(super::proxy::variables(proxy_address));
    // The listed ports of this machine are reached directly, so they need no listener.
    let local = Vec::new();
    let child = start_tool(&mut command, program.stdin)?;
    Ok((child, Listeners { local, proxy }))
}

/// Makes a substitute for each folder that is to be empty, and gives each by that folder's path.
fn make_substitutes(
    policy: &SandboxPolicy,
    scratch: &Path,
) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut substitutes = BTreeMap::<PathBuf, PathBuf>::new();
    let mut linked: Vec<&Path> = Vec::new();
    // The paths are sorted, so each folder comes before all that is below it.
    for (path, rule) in &policy.paths {
        let substitute = match rule {
            PathRule::Scratch => Some(scratch.join(format!("empty-{}", substitutes.len()))),
            PathRule::Substitute(folder) => Some(folder.clone()),
            PathRule::Read | PathRule::Write if path.exists() => None,
            _ => continue,
        };
        let around = path.ancestors().find(|it| substitutes.contains_key(*it));
        if let Some(around) = around
            && let Ok(below) = path.strip_prefix(around)
        {
            // A link below another link would be made in the user's own folder.
            let is_linked = |it: &&Path| path.starts_with(it) && it.starts_with(around);
            if !linked.iter().any(is_linked) {
                let link = substitutes[around].join(below);
                fs::create_dir_all(link.parent().unwrap_or(scratch))?;
                symlink(substitute.as_ref().unwrap_or(path), link)?;
            }
        }
        match substitute {
            Some(substitute) => {
                fs::create_dir_all(&substitute)?;
                substitutes.insert(path.clone(), substitute);
            }
            None => linked.push(path),
        }
    }
    Ok(substitutes)
}

/// What a program may do with a path.
#[derive(Clone, Copy)]
enum Access {
    Nothing,
    Read,
    Write,
}

/// Seatbelt judges a path once its links are followed, so `/tmp` must be written `/private/tmp`.
fn real_paths(
    policy: &SandboxPolicy,
    substitutes: &BTreeMap<PathBuf, PathBuf>,
) -> io::Result<BTreeMap<PathBuf, Access>> {
    let mut paths = BTreeMap::new();
    let mut add = |path: &Path, access| {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        paths.insert(real, access);
    };
    for (path, rule) in &policy.paths {
        match rule {
            PathRule::Read => add(path, Access::Read),
            PathRule::Write => add(path, Access::Write),
            PathRule::Hide | PathRule::Scratch | PathRule::Substitute(_) => {
                add(path, Access::Nothing);
            }
            PathRule::Replace(_) => {
                let why = format!("Seatbelt cannot hide a part of {}", path.display());
                return Err(io::Error::other(why));
            }
        }
    }
    for substitute in substitutes.values() {
        add(substitute, Access::Write);
    }
    add(&std::env::current_exe()?, Access::Read);
    Ok(paths)
}

/// The flags of `sandbox-exec`. Paths go as parameters, so that no name can be read as a rule.
fn arguments(paths: &BTreeMap<PathBuf, Access>, ports: &[u16]) -> Vec<OsString> {
    let mut profile = BASE_PROFILE.to_owned();
    let mut arguments = Vec::new();
    // The last rule that matches a path decides, and each folder comes before what is below it.
    for (index, (path, access)) in paths.iter().enumerate() {
        let mut parameter = OsString::from(format!("-DPATH_{index}="));
        parameter.push(path);
        arguments.push(parameter);
        let (read, write) = match access {
            Access::Nothing => ("deny", "deny"),
            Access::Read => ("allow", "deny"),
            Access::Write => ("allow", "allow"),
        };
        let below = format!(r#"(subpath (param "PATH_{index}"))"#);
        profile += &format!("({read} file-read* {below})\n({write} file-write* {below})\n");
    }
    for port in ports {
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Stdio;

    use super::super::handover::Instructions;
    use super::*;

    /// It confines nothing. It prints its flags, and runs the program.
    const STAND_IN: &str = "#!/bin/sh\nwhile [ \"$1\" != -- ]; do printf '%s\\n' \"$1\"; shift; done; shift; exec \"$@\"";

    #[test]
    fn a_program_gets_the_profile_a_home_of_links_and_the_proxy() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let (home, stand_in) = (root.join("home"), root.join("sandbox-exec"));
        let worktree = home.join(r#"work")(allow default)"#);
        for folder in [worktree.join(".git"), home.join(".bot/sessions")] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(home.join("private"), "").unwrap();
        fs::write(&stand_in, STAND_IN).unwrap();
        fs::set_permissions(&stand_in, fs::Permissions::from_mode(0o755)).unwrap();
        let mut policy = SandboxPolicy::default();
        policy.paths.extend([
            (home.clone(), PathRule::Scratch),
            (home.join(".bot"), PathRule::Substitute(root.join("login"))),
            (home.join(".bot/sessions"), PathRule::Write),
            (worktree.clone(), PathRule::Write),
            (worktree.join(".git"), PathRule::Read),
        ]);
        let script = "test ! -e ~/private && echo >~/new && echo >~/.bot/new && \
            echo >~/.bot/sessions/new && echo \"$HTTPS_PROXY\"";
        let program = || ConfinedProgram {
            instructions: Instructions {
                program: "/bin/sh".into(),
                args: vec!["-c".into(), script.into()],
                env: vec![("HOME".into(), home.clone().into())],
                local_ports: vec![5432],
            },
            working_dir: worktree.clone(),
            stdin: Stdio::null(),
        };

        let (child, listeners) = spawn(&stand_in, program(), &policy, &root.join("a")).unwrap();
        let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let port = listeners.proxy.local_addr().unwrap().port();
        assert!(
            printed.ends_with(&format!("http://127.0.0.1:{port}\n")),
            "{printed}"
        );
        assert!(home.join(".bot/sessions/new").exists());
        assert!(!home.join("new").exists() && !home.join(".bot/new").exists());

        let (parameters, profile) = printed.split_once("\n-p\n").unwrap();
        assert!(!profile.contains("allow default"));
        assert_eq!(profile.matches("network-outbound").count(), 2);
        assert!(
            profile.contains("localhost:5432") && profile.contains(&format!("localhost:{port}"))
        );
        let place_of = |rule: &str, path: &Path| {
            let ending = format!("={}", path.display());
            let name = parameters
                .lines()
                .find_map(|it| it.strip_suffix(&ending)?.strip_prefix("-D"));
            profile.find(&format!(
                r#"({rule} (subpath (param "{}")))"#,
                name.unwrap()
            ))
        };
        let places = [
            place_of("deny file-read*", &home),
            place_of("allow file-write*", &worktree),
            place_of("deny file-write*", &worktree.join(".git")),
        ];
        assert!(places[0].is_some() && places.is_sorted(), "{profile}");

        let mut policy = SandboxPolicy::default();
        policy
            .paths
            .insert(home.join("private"), PathRule::Replace(root.clone()));
        assert!(spawn(&stand_in, program(), &policy, &root.join("b")).is_err());
    }
}
