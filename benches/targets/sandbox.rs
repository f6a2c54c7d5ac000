//! What the sandbox costs: the time that it adds to a call, and the memory of its proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::Instant;

use crate::measure::support::Project;
use crate::measure::{median, project_of, report, time};

const CALLS: usize = 100;
const GIGABYTE: u64 = 1_000_000_000;

/// Makes as many folders and files as a large `node_modules` has, before the first call.
const INSTALL: &str = "mkdir -p node_modules/p{1..1000}/{a,b,c,d}; echo '*' >node_modules/.gitignore; \
    for name in 1 2 3 4 5 6 7 8; do touch node_modules/p{1..1000}/{a,b,c,d}/$name; done";

pub fn added_time() {
    for (what, files, setup) in [
        ("10 files", 10, "true"),
        ("5,000 files", 5000, "true"),
        ("5,000 ignored folders", 10, INSTALL),
    ] {
        let project = project_of(files);
        let link = |n: usize| format!("  p{n}: {{needs: p{}, run: 'true'}}\n", n - 1);
        let links: String = (1..CALLS).map(link).collect();
        let phases = format!("phases:\n  p0: {{run: 'true'}}\n{links}");
        project.real_tool("bwrap").workflow(&phases).commit();
        let call_with = |flags: &[&str]| {
            let args = [&["run", "--setup", setup], flags].concat();
            time(&project, &args, 0, 1) / CALLS as f64
        };
        // The two take turns, so that both meet the same state of the disk.
        let added = median((0..5).map(|_| call_with(&["--sandbox"]) - call_with(&[])));
        report(
            &format!("added to a call by the sandbox, {what}"),
            added,
            25.0,
            "ms",
        );
    }
}

pub fn proxy_memory() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let project = Project::new();
    project.real_tool("bwrap").real_tool("curl");
    project.workflow(&format!(
        "sandbox: {{network: '{address}'}}\n\
         phases: {{a: {{run: 'curl -fsS --noproxy \"\" --proxytunnel {address} | wc -c'}}}}"
    ));
    let running = project.spawn(&["run", "--json"]);
    let (mut client, _) = server.accept().unwrap();
    let request = BufReader::new(&client).lines().map(Result::unwrap);
    request.take_while(|line| !line.is_empty()).for_each(drop);

    let began = Instant::now();
    client.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
    io::copy(&mut io::repeat(b'x').take(GIGABYTE), &mut client).unwrap();
    let seconds = began.elapsed().as_secs_f64();
    // The connection is still open, so the keeper is still there to be measured.
    let peaks = project.processes().into_iter().filter_map(peak_megabytes);
    let peak = peaks.max_by(f64::total_cmp).unwrap();
    drop(client);
    let run = running.finish().exits(0).json();
    assert_eq!(run["phases"]["a"]["output"], GIGABYTE.to_string());
    let what = format!("largest process while 1 GB passes the proxy, in {seconds:.1} s");
    report(&what, peak, 50.0, "MB");
}

fn peak_megabytes(pid: i32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    let kilobytes: f64 = rest.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes * 1024.0 / 1e6)
}
