//! Projects that install a package from a test registry, and are built and tested in the sandbox.
//!
//! The registry is a folder that Python's own web server serves. Its address is 127.0.0.2, which
//! programs reach through the sandbox's proxy, as they would a real registry.

use super::{RealProject, Sample, find_tool, samples};
use crate::helpers::caveat_kinds;
use crate::support::*;

/// Each script puts the package `factor`, which holds the number 2, in the folder `$REGISTRY`. It
/// then has the project depend on it, from `$ADDRESS`.
const PUBLISH_WHEEL: &str = r#"
mkdir -p ../wheel/factor-1.0.dist-info "$REGISTRY/wheels"
python3 -m pip download -q -d "$REGISTRY/wheels" pytest colorama setuptools
cd ../wheel
echo 'TWO = 2' >factor.py
printf 'Metadata-Version: 2.1\nName: factor\nVersion: 1.0\n' >factor-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >factor-1.0.dist-info/WHEEL
printf 'factor.py,,\n' >factor-1.0.dist-info/RECORD
python3 -m zipfile -c "$REGISTRY/wheels/factor-1.0-py3-none-any.whl" factor.py factor-1.0.dist-info
cd "$REGISTRY/wheels"
for wheel in *.whl; do
  name=$(echo "${wheel%%-*}" | tr A-Z_ a-z-)
  mkdir "../$name"; mv "$wheel" "../$name"
done
cd "$PROJECT"
sed -i 's/^dependencies = .*/dependencies = ["factor"]/; s/>=3.9/>=3.11/' pyproject.toml
printf '\n[[tool.uv.index]]\nurl = "%s"\ndefault = true\n' "$ADDRESS" >>pyproject.toml
unset UV_DEFAULT_INDEX UV_INDEX_URL
uv lock
"#;

const PUBLISH_TARBALL: &str = r#"
mkdir ../factor; cd ../factor
echo '{"name": "factor", "version": "1.0.0"}' >package.json
echo 'exports.two = 2;' >index.js
npm pack --pack-destination "$REGISTRY"
version='{"name": "factor", "version": "1.0.0", "dist": {"tarball": "'$ADDRESS'/factor-1.0.0.tgz"}}'
echo '{"name": "factor", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": '"$version}}" >"$REGISTRY/factor"
cd "$PROJECT"
echo "registry=$ADDRESS" >.npmrc
unset npm_config_registry
npm install factor
"#;

const PUBLISH_CRATE: &str = r#"
mkdir -p ../factor/src "$REGISTRY/fa/ct"; cd ../factor
printf '[package]\nname = "factor"\nversion = "1.0.0"\nedition = "2024"\n' >Cargo.toml
echo 'pub const TWO: i32 = 2;' >src/lib.rs
cargo package -q --no-verify
mv target/package/factor-1.0.0.crate "$REGISTRY"
sum=$(sha256sum <"$REGISTRY/factor-1.0.0.crate" | head -c 64)
echo '{"name": "factor", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "'$sum'"}' >"$REGISTRY/fa/ct/factor"
echo '{"dl": "'$ADDRESS'/{crate}-{version}.crate"}' >"$REGISTRY/config.json"
cd "$PROJECT"
mkdir .cargo
printf '[registries.test]\nindex = "sparse+%s/"\n' "$ADDRESS" >.cargo/config.toml
printf '[dependencies]\nfactor = { version = "1", registry = "test" }\n' >>Cargo.toml
cargo generate-lockfile
"#;

/// Starts the registry, and gives its host and port. It ends with the project.
fn start_registry(project: &Project) -> (Running, String) {
    std::fs::create_dir(project.root.join("registry")).unwrap();
    let mut command = project.command(find_tool("python3"));
    command.args(["-u", "-m", "http.server", "0", "--bind", "127.0.0.2"]);
    let server = Running::start(command.current_dir(project.root.join("registry")));
    wait_until("the registry to listen", || server.stdout().contains("..."));
    // It prints "Serving HTTP on 127.0.0.2 port 1234 (…) ...".
    let port = server.stdout().split(' ').nth(5).unwrap().to_owned();
    (server, format!("127.0.0.2:{port}"))
}

fn installs_builds_and_tests(sample: &'static Sample, preset: &str, publish: &str, fix: &str) {
    let real = RealProject::before_init(sample);
    let project = &real.project;
    project.real_tool("bwrap").real_tool("sha256sum");
    let (_registry, host) = start_registry(project);
    real.shell(&format!(
        "PROJECT=$PWD REGISTRY=$HOME/registry ADDRESS=http://{host}\n{publish}"
    ));
    project.commit();
    real.flow(&["init"]).exits(0).says("turns the sandbox on");
    project.commit();
    real.flow(&["doctor", "--project"])
        .exits(1)
        .says(&format!("the sandbox refused {host}"));

    let written = project.read(".flow/project.yaml");
    let with_registry = format!("[{preset}, '{host}']");
    project.project_file(&written.replace(&format!("[{preset}]"), &with_registry));
    project.commit();
    real.set_agent(&format!("test ! -e ~/registry && {fix}"));
    let run = real.flow(&["prompt", "Fix it", "--json"]).exits(0).json();
    assert!(caveat_kinds(&run).is_empty(), "{run:#}");
    let branch = run["branch"].as_str().unwrap();
    let changed = project.git(&["diff", "--name-only", "main", branch]);
    assert_eq!(changed.lines().count(), 2, "{changed}");
}

#[test]
#[ignore = "needs bubblewrap and uv, and installs packages"]
fn with_uv() {
    let fix = "sed -i 's/n + 2/n * TWO/; 1i from factor import TWO' src/sample/__init__.py";
    installs_builds_and_tests(&samples::UV, "python", PUBLISH_WHEEL, fix);
}

#[test]
#[ignore = "needs bubblewrap and npm"]
fn with_npm() {
    let fix = r#"sed -i 's/n + 2/n * require("factor").two/' index.js"#;
    installs_builds_and_tests(&samples::NPM, "node", PUBLISH_TARBALL, fix);
}

#[test]
#[ignore = "needs bubblewrap, and builds a crate many times"]
fn with_cargo() {
    let fix = "sed -i 's/n + 2/n * factor::TWO/' src/lib.rs";
    installs_builds_and_tests(&samples::CARGO, "rust", PUBLISH_CRATE, fix);
}
