//! The keeper process itself.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{WaitOptions, wait};

use super::files::{CallDir, Cancel, Reading, Report, Spec};
use super::recorder::Recorder;
use super::tree;
use crate::error::{Cause, Error, OnPath, Result};
use crate::harness::{Failure, FailureKind};
use crate::machine::Lock;

pub const EXIT_DISK_FULL: u8 = 74;

const TICK: Duration = Duration::from_millis(100);
/// A longer gap between two ticks was spent asleep or stopped, and does not count against a deadline.
const LONGEST_TICK: Duration = Duration::from_millis(500);
/// How long a CLI may linger after its closing event.
const CLOSING_GRACE: Duration = Duration::from_secs(5);
/// How long a process has between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(2);
/// A process that outlasts SIGKILL for this long is stuck in the kernel, or belongs to another user.
const KILL_PATIENCE: Duration = Duration::from_secs(10);
const RESERVE_BYTES: usize = 64 << 10;

static WAKE: AtomicI32 = AtomicI32::new(-1);
static TERMINATED: AtomicBool = AtomicBool::new(false);

/// Gives the exit code.
pub fn main(dir: PathBuf) -> u8 {
    let _ = rustix::process::setsid();
    tree::adopt_orphans();
    match keep(&CallDir(dir)) {
        Ok(()) => 0,
        Err(error) if error.cause == Cause::DiskFull => EXIT_DISK_FULL,
        Err(_) => 1,
    }
}

fn keep(dir: &CallDir) -> Result<()> {
    let spec = dir
        .spec()?
        .ok_or_else(|| Error::new("there is no call to run"))?;
    let is_paid_for = matches!(spec.reading, Reading::Agent { .. });
    // Room for the outcome, should the disk fill meanwhile.
    let reserve = dir.0.join("reserve");
    if is_paid_for {
        std::fs::write(&reserve, vec![0; RESERVE_BYTES]).on("write", &reserve)?;
    }
    let report = match run(dir, &spec) {
        // The program may have run, so its work must be kept.
        Err(error) if error.cause != Cause::DiskFull => Ok(Report {
            ran: true,
            ..Report::not_run(FailureKind::Unknown, error.to_string())
        }),
        other => other,
    };
    let _ = std::fs::remove_file(&reserve);
    dir.write_report(&report?, is_paid_for)
}

fn run(dir: &CallDir, spec: &Spec) -> Result<Report> {
    let wake = watch_signals().on("watch signals for", &dir.0)?;
    let (slot, _slot_lock) = take_slot(&spec.slots)?;
    let mut child = match spawn(dir, spec, slot) {
        Ok(child) => child,
        Err(error) => return Ok(not_started(spec, &error)),
    };
    let pipes = [
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    let mut watch = Watch {
        dir,
        recorder: Recorder::new(dir, &spec.reading),
        pipes: pipes.map(|pipe| pipe.map(File::from)),
        wake,
        child: child.id() as i32,
        exit: None,
        has_children: true,
        buffer: vec![0; 64 << 10],
    };
    let verdict = watch.until_end(spec);
    watch.end_tree();
    let verdict = verdict?;
    // What is still in the pipes. Some stray holder of their other end cannot keep this going.
    for _ in 0..64 {
        if !watch.pump(Duration::ZERO)? {
            break;
        }
    }
    let exit = watch.exit.unwrap_or(Err(libc::SIGKILL));
    match verdict {
        Verdict::Exited => watch.recorder.report(exit, None),
        Verdict::Lingered => watch.recorder.report(Ok(0), None),
        Verdict::Imposed(failure) => watch.recorder.report(exit, Some(failure)),
    }
}

fn take_slot(slots: &Path) -> Result<(u32, Lock)> {
    let mut number = 0;
    loop {
        match Lock::try_take(&slots.join(number.to_string()))? {
            Some(lock) => return Ok((number, lock)),
            None => number += 1,
        }
    }
}

fn spawn(dir: &CallDir, spec: &Spec, slot: u32) -> io::Result<Child> {
    let mut command = Command::new(&spec.program);
    command
        .args(&spec.args)
        .current_dir(&spec.dir)
        .process_group(0);
    for name in &spec.unset_env {
        command.env_remove(name);
    }
    command
        .envs(spec.env.iter().cloned())
        .env("PWD", &spec.dir)
        .env("FLOW_SLOT", slot.to_string())
        .env(tree::MARKER, &dir.0);
    // A file, not a pipe: the program can read it at its own pace, and always finds its end.
    let input = if spec.takes_input {
        File::open(dir.input())?.into()
    } else {
        Stdio::null()
    };
    command
        .stdin(input)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

fn not_started(spec: &Spec, error: &io::Error) -> Report {
    let first_line = || {
        io::BufRead::split(
            io::BufReader::new(File::open(spec.dir.join(&spec.program)).ok()?),
            b'\n',
        )
        .next()?
        .ok()
    };
    let why = match error.kind() {
        io::ErrorKind::NotFound
            if first_line()
                .is_some_and(|line| line.starts_with(b"#!") && line.ends_with(b"\r")) =>
        {
            "its `#!` line ends in a carriage return; save it with Unix line endings".to_owned()
        }
        io::ErrorKind::NotFound if spec.program.is_absolute() && spec.program.exists() => {
            "its interpreter was not found".to_owned()
        }
        io::ErrorKind::NotFound => "there is no such program".to_owned(),
        io::ErrorKind::PermissionDenied => "it is not executable".to_owned(),
        io::ErrorKind::ArgumentListTooLong => {
            "an argument or a variable is too long; pass long text through `stdin`".to_owned()
        }
        io::ErrorKind::InvalidInput => {
            "an argument or a variable holds a NUL byte; pass it through `stdin`".to_owned()
        }
        _ => error.to_string(),
    };
    Report::not_run(
        FailureKind::Setup,
        format!("cannot run `{}`: {why}", spec.program.display()),
    )
}

/// A pipe that becomes readable when a child ends or the keeper is told to stop.
fn watch_signals() -> io::Result<PipeReader> {
    extern "C" fn on_signal(signal: i32) {
        if signal != libc::SIGCHLD {
            TERMINATED.store(true, Ordering::Relaxed);
        }
        // SAFETY: write may be called in a signal handler, and the descriptor is never closed.
        unsafe { libc::write(WAKE.load(Ordering::Relaxed), [0_u8].as_ptr().cast(), 1) };
    }
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    WAKE.store(writer.into_raw_fd(), Ordering::Relaxed);
    for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        // SAFETY: the handler only stores to atomics and writes to a pipe.
        unsafe {
            libc::signal(
                signal,
                on_signal as extern "C" fn(i32) as libc::sighandler_t,
            )
        };
    }
    Ok(reader)
}

enum Verdict {
    /// The output tells how it went.
    Exited,
    /// It closed its stream and stayed.
    Lingered,
    Imposed(Failure),
}

struct Watch<'a> {
    dir: &'a CallDir,
    recorder: Recorder<'a>,
    pipes: [Option<File>; 2],
    wake: PipeReader,
    child: i32,
    /// The exit code, or else the signal.
    exit: Option<Result<i32, i32>>,
    has_children: bool,
    buffer: Vec<u8>,
}

impl Watch<'_> {
    fn until_end(&mut self, spec: &Spec) -> Result<Verdict> {
        let timeout = |words: &str, limit| {
            let limit = humantime::format_duration(limit);
            Verdict::Imposed(Failure::new(
                FailureKind::Timeout,
                words.replace("{}", &limit.to_string()),
            ))
        };
        let (mut awake, mut silent, mut lingering, mut next_look) =
            (Duration::ZERO, Duration::ZERO, Duration::ZERO, TICK);
        let mut last = Instant::now();
        loop {
            let heard = self.pump(TICK)?;
            let passed = std::mem::replace(&mut last, Instant::now())
                .elapsed()
                .min(LONGEST_TICK);
            awake += passed;
            silent = if heard {
                Duration::ZERO
            } else {
                silent + passed
            };
            lingering = if self.recorder.is_over() {
                lingering + passed
            } else {
                Duration::ZERO
            };
            let mut cancel = TERMINATED
                .load(Ordering::Relaxed)
                .then_some(Cancel::WithRun);
            if self
                .exit
                .is_some_and(|exit| exit == Ok(0) || cancel.is_none())
                || self.recorder.is_overfull()
                || self.recorder.is_hopeless()
            {
                return Ok(Verdict::Exited);
            }
            if awake >= next_look {
                next_look = awake + TICK;
                self.recorder.publish();
                cancel = cancel.or_else(|| self.dir.cancelled());
            }
            let imposed = match (cancel, spec.limits.idle) {
                (Some(why), _) => Some(Verdict::Imposed(why.failure())),
                _ if awake >= spec.limits.total => Some(timeout(
                    "it was still running after {} (`timeout`)",
                    spec.limits.total,
                )),
                (_, Some(limit)) if silent >= limit => {
                    Some(timeout("it printed nothing for {} (`idle_timeout`)", limit))
                }
                _ => None,
            };
            match imposed {
                // An answer that is complete is not thrown away.
                _ if lingering >= CLOSING_GRACE
                    || (imposed.is_some() && self.recorder.is_over()) =>
                {
                    return Ok(Verdict::Lingered);
                }
                Some(verdict) => return Ok(verdict),
                None => {}
            }
        }
    }

    /// Waits for output or a signal, records the output, and reaps children. Says whether there was output.
    fn pump(&mut self, patience: Duration) -> Result<bool> {
        let mut waits = vec![PollFd::new(&self.wake, PollFlags::IN)];
        waits.extend(
            self.pipes
                .iter()
                .flatten()
                .map(|pipe| PollFd::new(pipe, PollFlags::IN)),
        );
        let patience = Timespec {
            tv_sec: 0,
            tv_nsec: patience.subsec_nanos().into(),
        };
        while poll(&mut waits, Some(&patience)) == Err(rustix::io::Errno::INTR) {}
        let ready: Vec<bool> = waits
            .iter()
            .map(|wait| !wait.revents().is_empty())
            .collect();
        if ready[0] {
            let _ = self.wake.read(&mut self.buffer);
            self.reap();
        }
        let mut heard = false;
        let open = self
            .pipes
            .iter_mut()
            .enumerate()
            .filter(|(_, pipe)| pipe.is_some());
        for ((stream, pipe), _) in open.zip(&ready[1..]).filter(|(_, is_ready)| **is_ready) {
            let length = pipe
                .as_mut()
                .and_then(|pipe| pipe.read(&mut self.buffer).ok())
                .unwrap_or(0);
            heard |= length > 0;
            match (length, stream) {
                (0, _) => *pipe = None,
                (_, 0) => self.recorder.stdout(&self.buffer[..length])?,
                _ => self.recorder.stderr(&self.buffer[..length])?,
            }
        }
        Ok(heard)
    }

    fn reap(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.child => {
                    self.exit = Some(
                        status
                            .exit_status()
                            .ok_or(status.terminating_signal().unwrap_or(0)),
                    );
                }
                Ok(Some(_)) => {}
                Ok(None) => return,
                Err(_) => return self.has_children = false,
            }
        }
    }

    fn end_tree(&mut self) {
        let began = Instant::now();
        let mut warned = std::collections::HashSet::new();
        while began.elapsed() < KILL_PATIENCE {
            self.reap();
            let mut left = tree::descendants(self.dir, self.has_children);
            left.extend(self.exit.is_none().then_some(self.child));
            if left.is_empty() && !self.has_children {
                break;
            }
            for pid in left {
                if began.elapsed() >= TERM_GRACE {
                    tree::signal(pid, libc::SIGKILL);
                } else if warned.insert(pid) {
                    tree::signal(pid, libc::SIGTERM);
                }
            }
            // The pipes are kept flowing so that nothing blocks while it cleans up. A write that fails here fails again later.
            let _ = self.pump(Duration::from_millis(10));
        }
        if cfg!(not(target_os = "linux")) {
            // The system hides some programs' environments; their process group still finds them.
            tree::signal(-self.child, libc::SIGKILL);
        }
    }
}
